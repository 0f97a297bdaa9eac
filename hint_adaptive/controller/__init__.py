"""Takes a study from plans to committed results, whether its runs are made by workers or asked for and told."""

from hint_adaptive.controller.asking import AskingController, Receipt
from hint_adaptive.controller.base import BaseController, Planner
from hint_adaptive.controller.running import Controller

__all__ = ["AskingController", "BaseController", "Controller", "Planner", "Receipt"]
