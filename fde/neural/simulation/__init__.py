"""A simulator learnt from a small log, in which the policy can be run.

Backups along a small log must smooth heavily, and what that costs at each step adds up over the horizon.
A single step is usually far easier to learn than a value, and needs no backups.
"""
