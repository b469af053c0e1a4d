"""Atomic lines and edges by name, and the component that is made of them."""
