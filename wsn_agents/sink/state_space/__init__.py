"""The parts of the `smoother` method: its model, Kalman passes and learning."""
