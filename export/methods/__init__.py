"""The values of --method: each fits a fixed map from windows to hidden rows."""
