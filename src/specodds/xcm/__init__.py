"""XSPEC's .xcm sessions, which are parsed and never run."""
