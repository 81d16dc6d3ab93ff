import pytest

pytest.register_assert_rewrite("tests.lessons.steps", "tests.lessons.student")
