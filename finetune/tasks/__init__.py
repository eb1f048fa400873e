"""One module for each task kind."""

from sublang.eval.examples import Kind
from sublang.finetune.tasks.classify import Classification
from sublang.finetune.tasks.ner import EntityRecognition
from sublang.finetune.tasks.qa import QuestionAnswering
from sublang.finetune.tasks.task import Task

TASKS: dict[Kind, type[Task]] = {"ner": EntityRecognition, "qa": QuestionAnswering, "classify": Classification}
