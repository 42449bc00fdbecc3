"""SV3D_p: checkpoint loading, the U-Net pass and sampling."""
