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
SMALL_TAIL_STRETCH, THREE_STEPS = 8.0, 4000
"""Steps are no shorter in a small window, so there it may be this many times, up to what three usually take."""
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
FOCUS_SECTION, LEAST_FOCUS_SECTION, MOST_FOCUS_SECTION = 0.02, 100, 600
"""Of the room and within these sizes, for a completed focus's files and again for its failures."""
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
HEADING = 12
"""For a section's heading."""

# Its sections' shares of the allowance. What one does not use passes on.

APPROVED_PLAN = 0.25
"""Of the trigger."""
EFFECTS, JOBS = 0.25, 0.08
EARLIER, PLAN, FAILURES, FILES, STEPS = 0.4, 0.05, 0.03, 0.02, 0.008
NOTES = 0.25
"""The agent has given up the steps behind its focus notes, so they are all that it knows of them."""
STEPS_WITHOUT_FILES = 0.1
"""Where no file was touched, the calls are the only record of what has been looked at."""
SMALLEST_SECTION = 150
"""In a small checkpoint a share would not hold one entry, so a section may take this much."""
SPEECH, SPEECH_OF_LEFT = 0.58, 0.68
"""For the agent's own words: of the allowance, and at most this much of what the sections before them have left."""
SPEECH_BESIDE_PLAN = 0.3
"""Of what is left, where the caller has said which files or records the next steps need."""
NAMES = 0.28
"""Of what is left for the names and the working set."""
LEAST_NAMES, NAMES_AT_MOST = 0.2, 0.75
"""Names keep the first share of the allowance when the dialogue is long, up to the second share of what is left."""
MOST_NAMES = 0.15
"""Of the room. A bare list of words helps a model little."""

# What binds.

STANDING = 0.65
"""Of the trigger, for all that a harness has injected. With more, the next compaction would be due at once."""
SERIES = 0.35
"""Of the target, for the older blocks of each kind together, and again for excerpts of those that are too long."""
KINDS, READINGS = 12, 20
"""Blocks of more kinds than the first are one series. Of those that differ only in numbers, the second many stay."""
FROM_RESULTS = 0.05
"""Of the trigger. Blocks at the end of results can count on this, and get more only in place of other tool output."""
MOST_NAMED, NAMING = 6, 60
"""How many missing blocks are named, and about what each name takes."""
PLAN_LASTS = 8
"""After this many more requests, an answer with numbered steps is no longer taken for the plan."""
PASTE, CLIPPED_PASTE = 500, 150
"""A turn above the first is a long paste, which may be clipped as far as the second."""
BARE_TURN, SHORT_REPLY, ASIDE = 3, 10, 30
"""Words: in a turn such as "go on", in one that only answers a question, and in one that may be only an aside."""
OPEN_TURNS = 3
"""How many asides count as in progress beside their job."""
ACKNOWLEDGEMENT = 80
"""Characters. An answer this short may be only a word to the harness."""
SCHEDULED, TEMPLATE = 4, 10
"""How many turns make a scheduled prompt if only their times differ, and a template if other details do."""
TEMPLATE_OPENING, ALIKE = 2, 0.6
"""Turns from one template open with this many of the same words, and share this much of all their words."""
NEWEST_TURNS = 3
"""These stay whatever they tell, since the next turn is likeliest to refer to them."""
CORRECTION = 1.5
"""How much more a turn is worth if it may change something, or if it answers a question tool or refuses a call."""
SUBJECT_HOLDERS = 8
"""A word that more of the user's turns have does not show that two of them are about the same thing."""
RULE_HOLDERS = 2
"""If only this many turns have a word and one of them is a rule, that word alone shows it."""
SAME_SUBJECT, SAME_SUBJECT_AS_RULE = 0.4, 0.2
"""How much of the shorter turn's words two turns on one subject share. For a rule or a correction, less will do."""

# What was done.

MOST_JOBS = 40
"""Nothing may ever report on a job, and each costs a search of every later step."""
SLOW_COMMAND_LASTS = 120
"""Messages after which a command that only outlasted its call, and was never asked after, is taken to be over."""
COMMANDS = 4
FAILURE_LASTS = 120
"""The age in steps at which a failure is left out, unless an effect was at stake. Old ones mislead more than help."""
ATTEMPTS_COMPARED = 200
"""How many of one program's successes a failure is compared with."""
FULL_EFFECTS, SHORT_EFFECT = 0.4, 70
"""Of their room, for effects in full. Past that the older ones are cut to this many characters, and their outcome."""

# What was said.

SPEECH_WEIGHTS = {"remark": 0.85, "report": 0.6}
"""Against 1 for an answer. The agent passes on what matters of a report in its own words."""
DIGESTED = 0.6
"""The weight of a report that the agent has since answered at length."""
RECENCY = 0.25
"""How much more the newest words are worth than the oldest."""
LATEST_ANSWERS, LATEST_ANSWER, TAKEN_UP = 1, 1.4, 1.1
"""How many answers count as the latest, their weight, and that of one that the user agreed to."""
LATEST_WORK = 1.3
"""The weight of a remark since the last answer. No answer has summed that work up yet."""
OPENING_OF_SPEECH, FADING = 600, 0.3
"""A sentence is worth less the further into its speech it is: by this power, of its place in these many characters."""
CODE, ANNOUNCEMENT = 0.5, 0.6
"""The weights of a block of code, and of the sentence just before a call."""
ALREADY_SHOWN, SAID_BY_USER = 0.75, 0.9
"""What is left of a word's worth each time that the agent's words show it, and that the user's do."""
LEAST_REMARK = 4
"""A remark with fewer telling words than this, such as "Running the tests", says nothing that its call does not."""
ENTRY_COST = 8
"""What any sentence or turn costs beside its own size, or the shortest would always win."""
WORTH_SAYING = 0.08
"""A sentence that tells less than this for each token is not kept even if there is room."""
NEARLY_AS_GOOD = 0.8
"""A sentence that is worth this much of the best is taken at once, which saves most of the sorting."""
OPENING, OPENINGS = 8, 0.35
"""How much of each answer's start stays, and how much of the room for the agent's words all of those may take."""
LONGEST_SEQUEL = 40
"""What follows a sentence that ends in a colon stays with it, up to this size."""
CLOSING, LONGEST_CLOSING = 30, 140
"""How much of an answer's end stays with a "yes", and how much if that end is a list of options."""
SHORT_SPEECH, LONGEST_SPEECH = 400, 12_000
"""Characters: of an answer that is not worth cutting, and of a long one that are looked at."""
SPEECH_LABEL, SPEECH_FILL = 5, 0.95
"""Tokens for a speech's label, and how much of its room is filled with sentences. Marks of cuts take the rest."""
SOURCES = 10
"""URLs that stay with one answer."""

# Ranking. The weights are in `_text/ranker.py`, since users can train their own.

JUST_NOW = 8
"""About this many steps all count as just now."""
RESOLVED_FAILURE_AGE, READ_FILE_AGE = 4, 3
"""How many times as fast a failure that was mended, and a file that was only read, lose their place."""
TOPIC_WEIGHT, OWN_PLAN_WEIGHT = 1.5, 0.5
"""Against 1 for the next item of the caller's plan. An agent's own todo items say less about what it will need."""
LATER_ITEM = 0.93
"""Each item of a plan counts this much of the one before."""

# The working set.

CANDIDATE_CHARACTERS = 15
"""Characters of file text and output to consider, for each token of its limit."""
SEARCHED_FOR_TODO, SEARCHED_FOR_PLAN, SEARCHED_FOR_TOPIC = 120_000, 1_000_000, 4_000_000
"""Characters to search for the agent's own todo items, for the caller's plan, and for a manual compaction's topic."""
MATCHES = 0.5
"""Of its limit, for what matches those. All else keeps the rest as its floor."""
BLOCKS_A_QUERY = 16
"""Blocks to look into for each query, or more in a large working set."""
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
CHANGES_SOUGHT = 40
"""How many of a file's newest changes have their blocks looked for. Each costs a search of the file."""
PIECES_OF_A_FILE = 60
"""How many of its newest reads and changes are kept. Each change is applied to all of them."""
OVERLAP = 0.5
"""A block with more of its lines in the working set already is another read of the same place, and is left out."""
BLOCKS_TOO_LARGE = 8
"""After this many blocks that did not fit, the rest are not tried."""

# Names.

BYTES_SEARCHED, MOST_BYTES_SEARCHED = 40, 1_500_000
"""Bytes of the newest steps in which names are looked for: for each token of room, and in all."""
SIGHTINGS = 0.4
"""How many of the likeliest sightings to add up, for each token of room."""
PATHS_SPELT_OUT = 12
"""How many paths in the common folder are written in full."""
NAME_COST = 25
"""Characters that any name costs beside its own, or the shortest would always win."""

# Recall. A word's rarity is 1 if only one passage has it. Sureness is the share of a turn that a passage explains.

MOST_RECALLED = 2000
"""Where `auto_recall` is a share. Further matches than these are seldom the ones that were meant."""
UNSURE, SURE = 0.28, 0.5
"""Up to the first sureness nothing is recalled, and at the second all that may be. A rare name alone is that sure."""
FAINT_MATCH = 0.35
"""Of the best match's score, whether that is in view or not. Weaker ones are left out."""
SHARPNESS = 2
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
