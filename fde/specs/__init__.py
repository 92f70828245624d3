"""What users send and get back. These models are also the HTTP API's schemas."""
