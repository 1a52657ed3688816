"""Trains a small recommender in plain torch. It never names bten, so try it with each of these:

python examples/recommender.py
python -m bten run examples/recommender.py
python -m bten compare examples/recommender.py
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

ITEMS, GENRES, USERS_EACH_STEP, HISTORY = 4000, 20, 2048, 30

torch.manual_seed(0)
items = nn.Embedding(ITEMS, 32)
nn.init.normal_(items.weight, std=0.1)
optimizer = torch.optim.Adam(items.parameters(), lr=0.05)


def draw_users() -> tuple[Tensor, Tensor]:
    """Each user likes one genre. Returns those genres, and items that the users have liked."""
    genre = torch.randint(GENRES, (USERS_EACH_STEP, 1))
    return genre, torch.randint(ITEMS // GENRES, (USERS_EACH_STEP, HISTORY + 1)) * GENRES + genre


for _ in range(15):
    liked = draw_users()[1]
    taste = items(liked[:, 1:]).mean(1, keepdim=True)
    candidates = torch.cat([liked[:, :1], torch.randint(ITEMS, (USERS_EACH_STEP, 8))], 1)
    scores = (items(candidates) * taste).sum(-1)
    optimizer.zero_grad()
    (-logsigmoid(scores[:, :1] - scores[:, 1:]).mean()).backward()
    optimizer.step()

with torch.no_grad():
    genre, liked = draw_users()
    best = (items(liked).mean(1) @ items.weight.T).topk(10).indices
print(f"Share of the top ten in the user's genre: {(best % GENRES == genre).float().mean():.2f}")
