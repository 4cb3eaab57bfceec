"""The messaging suites on every combination of queue, batcher, executor and back end."""

import itertools

from harness.launch import add_test
from harness.suites import CHOICES, ParallelCases


class Product(ParallelCases):
    pass


for choice in itertools.product(*CHOICES):
    add_test(Product, "_".join(choice), Product.passes_messaging_suites, *choice)
