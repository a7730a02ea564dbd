"""From text to ids, the same way in the build and at inference."""
