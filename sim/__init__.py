"""A simulator of AWS Trainium UltraClusters."""
