from reeval_core import Config, Environment
from reeval_sandbox_fake import fake_sandbox

config = Config(environment=Environment("plain", sandbox=fake_sandbox()))
