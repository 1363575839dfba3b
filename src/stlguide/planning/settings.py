"""The search's constants, with their reasons. One set serves every problem.

Lengths are in typical sizes of the scene. Work is in `Budget`'s units.
"""

from dataclasses import replace

from stlguide.ocp.interior import Effort

# Sizing the scene
PROBES, PROBE_STEPS = 16, 8  # runs under random inputs, which show how far each state can move
TYPICAL_POINTS = 48  # at which the sizes of rows and costs are measured
PROJECTIONS = 40  # Newton steps towards a point at which a condition holds
FARTHEST = 1e15  # times the reach: a slope that puts a goal further off is the tail of a bump
LIKE_SIZE = 5  # coordinates whose sizes are within this factor probably share a unit
LARGEST_ANGLE = 1.5  # radians: a quarter turn changes all that the task reads of an angle

# The coarse grid
FEWEST_STEPS, MOST_STEPS = 24, 120  # fewer cannot bend round an obstacle; more only cost time
STEPS_A_VISIT, MOST_RECURRENCES = 12, 30
STEPS_A_TURN = 20  # for each visit of a system that coasts, whose cost is far touchier about timing
TURN_A_STEP = 0.5  # radians of the fastest natural motion

MOST_REFINEMENT = 4  # the factor on those steps after starts that solved nothing

# The roadmap
NODES, MOST_NODES = 160, {2: 400_000, 3: 4000}  # of a lattice at first, and in a maze
ROADMAP_WORK = 1e8  # the most nodes times operations to test one
INTRICATE = 0.35  # a lattice with this share of its edges blocked is refined, to a third of that
PROBED_EDGES = 1000
MOST_CORNERS, ALL_JOINED = 2000, 48  # of obstacles; and those of which every pair is tried
CORNERS_AN_EDGE = 6  # in space
FURTHER_ANCHORS = 32  # tried in a goal whose near side is walled up
FARTHEST_WALL = 60.0  # beyond this, a scene counts as open

# Sketches
SURVIVORS = 24
SURVIVORS_AN_ORDER = 2  # detours on one order of visits must not crowd out the other orders
BROOD, FIRST_BROOD = 96, 32  # children in a generation; one visit needs few at first
BROOD_WORK, LEAST_BROOD = 50.0, 12  # fewer where each is dear, as among many obstacles
MENDINGS = 3  # repairs that a short child gets at once
MOST_GENERATIONS = 200
MANY_VISITS = 6  # with more, the population and its patience grow in proportion
BULGES = (0.08, 0.05, 0.03)  # of a leg's length, for the first three harmonics of a sweep
FAR_OFF, FAR_APART, FAR_CALLS = (3, 7), 1.5, 8  # visits to far parts of a long goal
LARGEST_GRAMIAN, MOST_EFFORT = 64, 50  # states; and no coordinate is quite free to move along
NEGLIGIBLE = 2e-3  # a miss that a sketch is not blamed for
GRAZING_PENALTY = 0.5  # one that the polish can be left to deal with
DISTINCT = 0.07  # routes whose outlines are closer than this count as one

# Orders under the dynamics
MOST_ORDERED = 12  # visits; the work grows with the fifth power of their number
MOST_TURNS = 16  # round obstacles; in a maze, straight legs say nothing
LARGEST_ORDERED = 5000  # steps times states; the covariance grows with the square of that
PRICE_OF_LIMITS = 3.0  # a signal at its bound adds this multiple of the usual rate of cost
PRICE_OF_BENDS = 5.0  # likewise where the linear model fails; there the cost grows as a 4th power
REORDERINGS = 8  # times the square of the visits
PACINGS_A_VISIT = 20  # trials of times and points, whenever an order is paced
# How many of the best orders are varied, routed round obstacles, and tried on their other sides.
ORDERS_BRED, ORDERS_ROUTED, ORDERS_FLIPPED = 16, 24, 6
ORDERS_KEPT, ORDERS_WITHIN = (
    (16, 10),
    3.0,
)  # at each further pacing, if within this factor of the best
UNORDERED = 4  # sketches that are polished beside them, since the linear model may mislead
DEAR_AXIS = 4.0  # an effort from which a corner's exact place along an axis would distort the price

# Errands
MOST_PLACES, PLACES_A_CONDITION = 40, 9  # enough for the corners of two boxes; 64 at most
MOST_ENDS = 32  # of the calls by which places are chosen
LEAST_SHORTENING = 1e-3  # of the mean call, for which one more place is taken
SURVEY_WORK = 250.0  # for the legs between them; where that is too little, there are fewer
DEAR_SKETCH = 0.03  # work from which annealing costs no more than evolving does
DARTING = 0.15  # the share of the way out of a trigger round a place that still counts as inside
MOST_ANNEALED = 24  # visits; of a longer patrol, a lap that repeats makes the better tour
ERRAND_ANNEALINGS, FRESH_ANNEALINGS = 16, 10
TRIALS_A_VISIT, MOST_TRIAL_STEPS = 1100, 1_200_000  # in each annealing
ERRANDS_COMPARED, ERRANDS_KEPT = 200, 12  # the legs' model errs by a few percent, so many go on
BEFORE_ERRANDS = 6  # sketches that are polished ahead of those

# Reserves
UNSTEERED = 0.01  # the most that the slopes could move one over the horizon
STATION_PROBES = 1024
RAMP = 0.03  # the most that a switch is widened

# What breaking a row by its typical size costs, in typical costs. Inputs and bounds on the cost
# must never give way; limits on states give way after the task.
TASK_PENALTY, LIMIT_PENALTY, FIXED_PENALTY = 1e3, 1e4, 1e7
TIE_BREAK, EASE = 1e-3, 1.0  # the weight of effort beside robustness, and beside arrival alone
SIZE_A_DEPTH = 30  # else the whole depth of a thin obstacle would be within the tolerance
LARGEST_ROBUSTNESS = 1e6  # where a task would let it grow without end

# Polishing: well enough to rank routes, and then well enough for the judge.
ROUGH = Effort(tolerance=1e-3, feasibility=1e-4, iterations=50, inside=1e-4)
NEARBY = replace(ROUGH, first_gap=0.1)  # from the optimum of a neighbouring schedule
FINAL = Effort(
    tolerance=2e-4,
    feasibility=1e-8,
    iterations=80,
    inside=1e-6,
    first_gap=0.1,
    penalty=30,
    lifts=False,
)
FIRMLY = 30.0  # where a route that is once left cannot be found again by its slopes
ON_EQUALITIES = replace(FINAL, tolerance=1e-9)  # they have no inside to absorb an error
HAIR = 3e-6  # a run that is short by less is polished again: further inside, then with no room
SHARPER = [replace(FINAL, tolerance=1e-7, feasibility=1e-12, inside=room) for room in (1e-5, 0.0)]
# Of many rows on a sample, the polish gets the nearest and all that are near, and starts again
# with those that it runs into.
NEAREST, NEAR, SCREENINGS = 16, 0.1, 4
VALUES_AT_ONCE = 3_000_000  # rows times stages times trajectories, which bounds memory

# One start
SKETCHES_A_VISIT, MOST_SKETCHES = 4, 24  # that are polished
MOST_ROUTES = 8  # that it reports
FEW_OBSTACLES, MANY_OBSTACLES = 3, 150  # between these, sweeps join the shortest routes
HOPELESS_ROUTE = 0.6  # with one visit there is no timing to mend, so this share behind is final
STEERED = 4  # copies of the best sketches that get random inputs; fewer if there are many routes
SHOTS, BEST_SHOTS = 256, 6  # runs under steady inputs, of which the best few join the sketches
SHOTS_APART = 1.0  # else all of those would stay near the start, where little can go wrong
LEAST_PUSH = 0.003  # of a usual input: a long straight run needs the steering all but still
SHOT_VISITS = 2  # a steady input makes no longer tour
DEAR_START = 400.0  # work from which a start retimes its own plan on the problem's grid
BERTH = 0.02  # by which walls are thickened once a start has failed
NEARLY_ALL = 0.98  # of the bound on robustness: often within reach, and then one start is enough

# The descent over schedules
PATIENCE, DESCENT_WORK = 40, 2500.0  # neighbours that may fail in a row, and the work allowed
FINE_PATIENCE, FINE_WORK = 12, 800.0  # the same on the problem's own grid, where only timing moves
STAGES_A_ROUND = 1200  # enough to hide Python's overhead; more would try stale neighbours
RIVAL = 0.3  # a route that is worse than the best by this share gets no more effort
FAR_BEHIND = 3.0  # nor does one this far behind, whatever better timing promises
SAME_OPTIMUM = 3e-4  # objectives within this share are taken for one local optimum
BEHIND_KNOWN = 0.3  # the share of the patience for a route that an earlier start has beaten
SAME_ROUTE = 0.02  # two that are this close at every sample have run into each other
BEARABLE = 0.05  # of the cost: a shift in time that is forecast to lose more is seldom tried
MOST_SHIFTS = 20  # of a plan whose timing can be forecast: they only mend the grid's rounding
POWERS = (6.0, 2.5, 1.0)  # with which a stretch's cost may fall as it lengthens, cautious first
BACKTRACKS = (0.35, 0.12)  # shares of the cautious change of timing, which are tried too
MOST_EVENTS = 24  # binding samples whose timing is searched together

# Restarts
MOST_MODES = 4  # that are tried, of a system that starts on the edge between them
AGREEING_STARTS, MOST_STARTS, MOST_FAILURES = 3, 14, 7
# The work after which no new start is made: if two agree, if the best stands alone, if none solved.
# The last also holds for the second pair of starts, since the first says so little.
SOLVED_WORK, LONE_WORK, UNSOLVED_WORK = 8000.0, 14_500.0, 20_000.0
DOUBTFUL_WORK = 800.0  # a search that took more has many optima, and one more start must agree
UNSEEN = 0.15  # and it goes on while more than this share of starts may end at a new optimum
BY_CHANCE = 3  # two starts that agree settle nothing, if there were over this many for each
LARGE = 30_000  # steps times rows times visits, from which spare cores start at once
NARROW = 0.5  # the breadth of the first starts on a linear problem that is not large
LEAST_WORK = 100.0  # where the dynamics are not linear and starts are cheap, more of them are made
PLAIN_MOVES = 30  # with fewer neighbours to try, a convex problem has no more to find
SAME = 0.005  # objectives within this share agree
NEAR_BEST = 0.02  # a start within this share of the best one bears it out
MISLEADING = 0.05  # a coarse grid that promised this share more than it kept is refined
FURTHER_GAIN = 0.6  # the share by which refining may gain more on a rival than it did on the best
FINISHED = 3  # routes that go on to the problem's own grid, as a coarse one can flatter

# Teams
ANNEALINGS, MOVES_A_BRANCH, MOST_MOVES = 8, 30, 10_000  # in sharing out goals
MOVES_IN_ALL = 30_000
EXACT_STOPS = 4  # a tour through so few is found by trying every order
# Sharings that are planned, if their load is within that factor: it ignores obstacles and timing.
MOST_SHARINGS, RIVAL_LOAD = 8, 1.6
WAVES_OF_ROUNDS = (0, 2, 4, 8, 12, 16, 24)  # each learns from those before it
USUAL_ROUNDS = 8  # after so many, it is enough that rounds come near the best
FRESH_ROUNDS = 4  # after so many, every other round plans only a pair anew
TEAM_WORK = 12_000.0  # three times that while nothing is solved
LONE_TEAM_WORK = 30_000.0  # for a robustness that no other round has come near
AGENT_MOVES = 0.25  # the share of a descent that one agent gets, since the team is polished after
WORK_A_NEIGHBOUR = 1.0  # of setting up one agent's problem, for each signal of the others
# Of the robustness still to be had, what the rounds of a wave aim for. The first tries for all.
FIRST_AMBITION, AMBITIONS = 0.999, (0.2, 0.45, 0.7, 0.1)
MODEST = (0.4, 0.06)  # the same, calm and hasty, where a joint search does the rest
SHUFFLE = 0.3  # the spread of the logarithms of the lengths by which later rounds are ordered
SHUFFLES = 8  # tries for an order that is new, each with that much more spread
AGENTS_A_FAILURE = 20  # the joint polish mends about one plan in so many
# Steps times the cube of the signals, up to which a team is mended, polished once, or searched.
LARGEST_MENDED, LARGEST_POLISHED, LARGEST_SEARCHED = 1e9, 1e8, 3e7

# Repairs between samples
REPAIR_WORK = 2500.0  # the most, where there is a plan that needs none
REPAIRS, MOST_CHORDS = 12, 63
CUTTING_THROUGH = 1e-2  # a straight step this deep inside an obstacle needs chords, not cuts
MOST_CUTS_A_STEP = 8
FIRST_OVERSHOOT, MOST_OVERSHOOT = 0.05, 1.0  # of a dip, since its lowest point moves with the plan
CONVERGED = 1e-5  # defects on a learned model, as a share of the way that the states go

# Planning on
DEAR = 0.25  # a plan whose cost has risen by this share may no longer be on the best route
SLIGHT, SLIGHT_STEPS = 0.05, 4  # a smaller violation is a push, not a closed route, unless it lasts
LONGEST_REST = 0.125  # of the horizon, between two searches that find no plan
MOST_EXCUSED = 0.5  # of a sliding horizon: how much of its far end may wait for a search

# Advice
STRETCHES = (1.25, 1.5, 2.0, 4.0)  # of the horizon, that are tried as remedies
REMEDY_WORK = 2500.0
STRAINED = 0.02  # of the largest multiplier: a row that is named in a conflict
