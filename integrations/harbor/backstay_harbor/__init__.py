"""Backstay as an agent of Harbor: `harbor run --agent backstay_harbor:Backstay`."""

from .agent import Backstay

__all__ = ["Backstay"]
