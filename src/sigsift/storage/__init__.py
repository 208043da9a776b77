"""Estimators as arrays and JSON, and writes that are whole or absent."""
