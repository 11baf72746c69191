"""What probes are built from: balanced designs, scenes of plain shapes, and a pen for illustrations."""
