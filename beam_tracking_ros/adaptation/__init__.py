"""Adapting a model to a site with supports: frames whose best beam was measured."""
