"""PseudoCT in a MRML scene, with no Qt. RAS coordinates exist only in `geometry`."""
