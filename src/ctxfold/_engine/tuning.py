"""The engine's numbers that are a matter of judgement, each with its reason. A size is in tokens unless it says not.

The room is the budget less the system prompt and the tool definitions. `docs/benchmarks.md` says how to measure a
change. Changing one of these does not change the policy, so live conversations keep their views.
"""

# Shares of a limit. No figure depends on their exact values, so one short scale serves everywhere.

LITTLE = 0.1
"""Too little growth for another compaction, the margin that a full view keeps, and the room for a side note."""
SIDE_SHARE = 0.2
"""The most for what is not the conversation itself: headroom, and folded steps that the provider requires."""
FAIR_SHARE = 0.5
"""The most for one of two equal claims, such as the user's media beside their words."""
MAIN_SHARE = 2 / 3
"""The most for any one thing, such as the tail. With more, the next compaction would be due at once."""
NEARLY_FULL = 0.85
"""From here on a compaction is close: a summary should start in the background, and a fold must stay below."""

# When a compaction starts.

WORTH_A_BREAK = 0.2
"""Of a view: the least that a compaction by choice must free, since it breaks the cache and takes from the agent."""
SNIP_BATCH = 1.5
"""Times `history_turns` or `history_messages`. Snip waits for this many, so that it breaks the cache rarely."""

# Steps.

RECENT_STEPS = 3
"""An agent leans on what it has just seen. So many steps may stretch the tail, and so many effects of a tool stay."""
TAIL_STRETCH = 4.0
"""How many times its usual size the tail may then be."""
THREE_STEPS = 4000
"""What three steps usually take. They are no shorter in a small window, so there the tail may stretch twice as far."""
JUST_NOW = 8
"""About this many steps all count as the present, and a compaction in mid-turn leaves room for as many more."""
LASTS = 120
"""The age at which a failure, a slow command that nobody asked after, or a notice is taken to be over."""
SETTLED_AGE = 4
"""How many times as fast a failure that was mended, and a file that was only read, lose their place."""
MOST_TRACKED = 60
"""How many jobs, pieces of a file or successes of a program are followed. Each costs work at every later step."""

# Sizes of text.

SMALLEST_EXCERPT = 80
"""A marker takes about half of this, so a shorter text is not worth clearing, nor a shorter excerpt showing."""
SHORTEST_CLIP = 200
"""The least that the guard leaves of a result, which the agent has yet to read."""
SHORT_TEXT = 400
"""Characters. A turn, an answer or an argument this short is not worth cutting. A stub is about as long."""
FRAME = 250
"""For what a checkpoint says around its sections."""
MOST_NAMED = 6
"""How many of a sort are named before the rest count for less: commands, files, sources, lost blocks."""
FILES_READ_AGAIN = 5
"""How many of the latest files go through `read_file`, unless `recent_files` says."""

# What binds.

SERIES = 0.35
"""Of the target, for the older injected blocks of all kinds, and again for excerpts of those that are too long."""
KINDS, READINGS = 12, 20
"""Blocks of more kinds than the first are one series. Of those that differ only in numbers, the second many stay."""
PLAN_LASTS = 8
"""After this many more requests, an answer with numbered steps is no longer taken for the plan."""
BARE_TURN, SHORT_REPLY, ASIDE = 3, 10, 30
"""Words: in a turn such as "go on", in one that only answers or acknowledges, and in one that may be only an aside."""
OPEN_TURNS = 3
"""How many asides count as in progress beside their job. A turn that was sent more often than this is shown once."""
SUBJECT_HOLDERS = 8
"""A word that more of the user's turns have does not show that two of them are about the same thing."""
SUBJECT_OF_CHANGE = 0.1
"""How much of a text's rarity later words must share, to be kept with it in case they change it."""
CLOSING = 40
"""How much of an answer's end stays with a "yes"."""

# What things are worth, in telling words. Those that are rates are for each token, and good prose has about 0.12.

GREATER, LESSER = 1.5, 0.6
"""The weight of the user's words, of lasting effects and of what its writer stressed. The weight of what is second-hand
or beside the point, such as a report, a closing offer or a repeated match."""
OWN_TURN = 20
"""What the user wrote themselves is worth this much more as a whole, so that the short turns stay longest."""
RECENCY = 0.15
"""How much more the newest words are worth than the oldest."""
OPENING, FADING = 150, 0.3
"""Words are worth less the further into their text they are: by this power, of their place in these many tokens."""
DIGEST, RECORDS, LOOK_UPS = 0.4, 0.14, 0.08
"""Rates at the start of a text or a list: of a summary, of what happened, and of what can be had again."""
NAMES, BLOCKS, ODDS = 54, 0.36, 0.75
"""Rates for a name and for a block of the working set, which are multiplied by this power of the ranker's odds."""
HANDOVER = 2000
"""This much of what was said and done comes before any names. A bare list of words helps a model little."""
SHORT_NAME = 25
"""Characters that any name is taken to have beside its own, or the shortest would always win."""
WORTH_SAYING = 0.0015
"""What has a lower rate is not kept even if there is room, since it would only bring the next compaction nearer."""

# What the next steps are about. The ranker's weights are in `_text/ranker.py`, since users can train their own.

NAMED = 1.75
"""The weight of a topic, and of a file that the plan names, against 1 for the next item of the caller's plan."""
LATER_ITEM = 0.93
"""Each item of a plan counts this much of the one before."""
PROSE_MATCH = 0.25
"""A line that only mentions a thing, against a record of it, which has the values that calls need."""

# Recall. A word's rarity is 1 if only one passage has it. Sureness is the share of a turn that a passage explains.

UNSURE, SURE = 0.35, 0.52
"""A turn that is no question recalls nothing up to the first sureness. A rare name alone has the second."""
RECALLED, ASKED = 1000, 24_000
"""What a sure match may bring back, and how much of the dialogue for a short question that names its subject."""
FAINT_MATCH = 0.35
"""Of the best match's score, whether that is in view or not. Weaker ones are left out."""
SHARPNESS = 2.5
"""A match is worth its score to this power, or short scraps would crowd out the good matches."""
LEAST_EVIDENCE = 1.5
"""A turn counts as having this much rarity, so that one common word does not explain all of a very short one."""
CLOSE = 5
"""Standard deviations of similarity at which meaning alone is sure. These mean the same for any embedder."""
