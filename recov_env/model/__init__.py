"""The rules, the noise and the tasks. Nothing here touches Gymnasium or a file."""
