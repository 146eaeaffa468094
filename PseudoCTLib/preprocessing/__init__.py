"""From the images as acquired to aligned, masked and normalised arrays."""
