"""Tests queued changesets on the base and lands them. No other code moves the target.

Start with `train.py`. These always hold:

- One train runs at a time. A test of the next one, made ahead, lands nothing.
- The target moves only from the commit that a train was tested on, and only to the very tree that passed.
- A changeset lands whole or not at all, and only if it is still queued as it was reviewed.
- The receipt is signed, and the intent is recorded, before the target moves.
- A landing counts only once git shows it. After a crash, git is asked what happened, and nothing is repeated blindly.
- A change to the policy ends its train, so what follows it is judged by the new policy.
"""
