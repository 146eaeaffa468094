"""The Qt panel. It shows the state of the scene and passes on clicks; it decides nothing."""
