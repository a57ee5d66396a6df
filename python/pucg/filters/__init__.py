"""System identification and cancellation."""
