"""Files from earlier versions of Keras. `history.py` lists what has changed since."""
