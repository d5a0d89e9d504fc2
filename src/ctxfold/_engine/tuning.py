"""The engine's numbers that are a matter of judgement, each with its reason. A size is in tokens unless it says not.

The room is the budget less the system prompt and the tool definitions. `docs/benchmarks.md` says how to measure a
change. Changing one of these does not change the policy, so live conversations keep their views.
"""

# When a compaction starts.

NEAR_TRIGGER = 0.9
"""Of the trigger. From here on a finished item of the plan starts a compaction, since that splits no piece of work."""
LEAST_PROGRESS = 0.1
"""Of the trigger. With less than this added since the last compaction, another would only spoil the cache."""
MOST_HEADROOM = 5
"""The room over this is the most that `headroom` may take, or a preset made for a large window would fill a small."""
WORTH_COMPACTING = 1.25
"""Times `cost_target`. Below it even a free compaction takes more from the agent than it saves."""
SUMMARY_AHEAD = 0.85
"""Of the trigger. A summary that starts in the background here is usually ready in time."""
RELEASE_ONLY = 0.65
"""Of the way from the target to the trigger. If recalled passages alone get the view below this, nothing else goes."""

# The tail.

RECENT_STEPS = 3
"""An agent leans on what it has just seen, so this many steps may stretch the tail."""
TAIL_STRETCH = 4.0
"""How many times its usual size the tail may then be."""
THREE_STEPS = 4000
"""What three steps usually take. They are no shorter in a small window, so there the tail may stretch twice as far."""
STEPS_AHEAD = 8
"""In mid-turn, a stretched tail takes the view past the target only as far as leaves room for this many usual steps."""
LONGEST_TAIL = 0.7
"""Of the room. A longer tail would leave the checkpoint nothing, and the next compaction too close."""

# The layers.

SHORTEST_CLIP = 200
"""Below this, a result that the guard clipped would be all marker."""
WORTH_CLEARING = 100
"""A stub takes about half of this."""
CLEAR_BATCH = 0.2
"""Of `clear_trigger`: the least that is worth a break of the cache."""
SHORT_ARGUMENT = 200
"""Characters. Clearing a write's arguments leaves those up to this long, such as its path."""
SHED_TO = 0.6
"""Of the limits on bytes and images, so that the next screenshot does not break the cache again."""
STUB_BYTES = 500
"""About what a stub takes on the wire."""
SNIP_BATCH = 1.5
"""Times `history_turns` or `history_messages`. Snip waits for this many, so that it breaks the cache rarely."""
FOCUS_RECORD = 0.1
"""Of the target, for the effects, failures and files of a completed focus."""
SQUEEZE_TO = 0.9
"""Of the room, so that a short next step does not need another compaction."""
SQUEEZED_PART = 60
"""A clipped text is at least about this long, because of its marker."""

# The checkpoint as a whole.

VIEW_AFTER_FOLD = 0.85
"""Of the room. Beside a long tail, the checkpoint gets only what is below this."""
KEPT_MEDIA = 0.5
"""Of the room, and of the limits on bytes and images, for what came with the request in progress."""
KEPT_STEPS = 0.2
"""Of the room, for folded steps that stay because their calls still run, or because they loaded a tool."""
FRAME = 250
"""For what a checkpoint says around its sections."""
FULL_FRAME_FROM = 400
"""With less room than this, explanations would crowd out the user's words."""
PAST_ALLOWANCE = 0.5
"""Of the allowance. An open plan, running jobs and the newest effects get this much even when it is used up."""
MOST_NAMED = 6
"""How many of a sort are named before the rest count for less: effects of one tool, commands, sources, lost blocks."""

# What binds.

STANDING = 0.65
"""Of the trigger, for all that a harness has injected. With more, the next compaction would be due at once."""
SERIES = 0.35
"""Of the target, for the older blocks of each kind together, and again for excerpts of those that are too long."""
KINDS, READINGS = 12, 20
"""Blocks of more kinds than the first are one series. Of those that differ only in numbers, the second many stay."""
FROM_RESULTS = 0.05
"""Of the trigger. Blocks at the end of results can count on this, and get more only in place of other tool output."""
PLAN_LASTS = 8
"""After this many more requests, an answer with numbered steps is no longer taken for the plan."""
BARE_TURN, SHORT_REPLY, ASIDE = 3, 10, 30
"""Words: in a turn such as "go on", in one that only answers a question, and in one that may be only an aside."""
OPEN_TURNS = 3
"""How many asides count as in progress beside their job."""
ACKNOWLEDGEMENT = 80
"""Characters. An answer this short may be only a word to the harness."""
SCHEDULED = 4
"""A turn that was sent this many times is shown once."""
SUBJECT_HOLDERS = 8
"""A word that more of the user's turns have does not show that two of them are about the same thing."""
SHORT_TEXT = 400
"""Characters. A turn or an answer this short is not worth cutting, and a paragraph this short is hardly a paste."""
CLOSING = 40
"""How much of an answer's end stays with a "yes"."""

# What things are worth, in telling words. Those that are rates are for each token, and good prose has about 0.2.

OWN_WORDS, OWN_TURN = 1.5, 20
"""What the user wrote themselves: for each word, and for the turn as a whole, so that the short ones stay longest."""
SPEECH_WEIGHTS = {"report": 0.6}
"""Against 1 for an answer. The agent passes on what matters of a report in its own words."""
LESSER = 0.45
"""The weight of a text's last sentence and of its code."""
RECENCY = 0.25
"""How much more the newest words are worth than the oldest, and as much again if they are on the latest turn."""
OPENING, FADING = 150, 0.3
"""Words are worth less the further into their text they are: by this power, of their place in these many tokens."""
EFFECTS, RECORDS, LOOK_UPS = 2, 0.4, 0.25
"""Rates at the start of a list: of effects, of other things that happened, and of what one call would show again."""
DIGEST, PASTE = 0.6, 0.2
"""Rates at the start of a text: of a summary or a note on steps that are gone, and of what the user pasted."""
NAMES, BLOCKS, ODDS = 60, 0.57, 0.75
"""Rates for a name and for a block of the working set, which are multiplied by this power of the ranker's odds."""
WORTH_SAYING = 0.002
"""What has a lower rate is not kept even if there is room, since it would only bring the next compaction nearer."""
SMALLEST_EXCERPT = 80
"""A shorter excerpt of a long text would be mostly the note on what was cut."""

# What was done.

MOST_JOBS = 40
"""Nothing may ever report on a job, and each costs a search of every later step."""
SLOW_COMMAND_LASTS = 120
"""Messages after which a command that only outlasted its call, and was never asked after, is taken to be over."""
LASTS = 120
"""The age in steps at which a failure is left out, unless an effect was at stake. Old ones mislead more than help."""
SETTLED_AGE = 4
"""How many times as fast a failure that was mended, and a file that was only read, lose their place."""
ATTEMPTS_COMPARED = 200
"""How many of one program's successes a failure is compared with."""

# Ranking. The weights are in `_text/ranker.py`, since users can train their own.

JUST_NOW = 8
"""About this many steps all count as just now."""
TOPIC_WEIGHT, OWN_PLAN_WEIGHT = 1.5, 0.5
"""Against 1 for the next item of the caller's plan. An agent's own todo items say less about what it will need."""
LATER_ITEM = 0.93
"""Each item of a plan counts this much of the one before."""

# The working set.

MATCHES = 0.5
"""Of the working set's limit, for what matches the plan or the topic. Later steps need the rest."""
REPEATED_MATCH = 0.6
"""Each further match of a query in one piece counts this much of the one before."""
PROSE_MATCH = 0.25
"""A line that only mentions a thing, against a record of it, which has the values that calls need."""
NAMED_FILE = 2.0
"""How much a file that the plan names is wanted, against at most 1.2 for any other match."""
NOTICE_LASTS = 60
"""For this many calls after a notice that a file is unchanged, its text comes before other files'."""
FILES_READ_AGAIN = 5
"""How many of the latest files go through `read_file`, unless `recent_files` says."""
PIECES_OF_A_FILE = 60
"""How many of its newest reads and changes are kept. Each change is applied to all of them."""

# Names.

MOST_NAMES = 0.33
"""Of what is left to compete for. A bare list of words helps a model little."""
SHORT_NAME = 25
"""Characters that any name is taken to have beside its own, or the shortest would always win."""

# Recall. A word's rarity is 1 if only one passage has it. Sureness is the share of a turn that a passage explains.

MOST_RECALLED = 2000
"""Where `auto_recall` is a share. Further matches than these are seldom the ones that were meant."""
UNSURE, SURE = 0.28, 0.48
"""Up to the first sureness nothing is recalled, and at the second all that may be. A rare name alone is that sure."""
FAINT_MATCH = 0.35
"""Of the best match's score, whether that is in view or not. Weaker ones are left out."""
SHARPNESS = 2.5
"""A match is worth its score to this power, or short scraps would crowd out the good matches."""
LEAST_EVIDENCE = 1.5
"""A turn counts as having this much rarity, so that one common word does not explain all of a very short one."""
UNKNOWN_WORD = 0.5
"""What a word that no passage has adds to the turn's total."""
NEIGHBOUR = 0.6
"""How much a word counts for the next passage of the dialogue. It fades as much again with each further one."""
CLOSE = 5
"""Standard deviations of similarity at which meaning alone is sure. These mean the same for any embedder."""
SUBJECT_OF_CHANGE = 0.1
"""How much of a text's rarity later words must share, to be kept with it in case they change it."""
