"""The English that code knows, as classes of words. Keys are lower case, without apostrophes."""

import re


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def phrases(text: str) -> tuple[tuple[str, ...], ...]:
    """Comma-separated phrases, longest first."""
    return tuple(sorted((tuple(phrase.split()) for phrase in text.split(",")), key=len, reverse=True))


# Verbs that name an action by themselves. An action's own name always does.
VERBS = {
    "deploy": words("deploy redeploy release ship promote rollout rollforward upgrade install canary"),
    "rollback": words("rollback revert undo downgrade backout restore unship reverse rewind"),
    "scale": words("scale rescale resize upscale downscale scaleup scaledown double triple quadruple halve"),
    "restart": words("restart reboot bounce recycle cycle powercycle"),
}
# Verbs whose meaning lies in what follows: a revision, a count, or a word such as "back".
LIGHT_VERBS = words("""
    roll push put set bump take bring get move make give add remove drop cut reduce increase decrease raise
    lower grow shrink boost expand trim update switch flip send go run spin ramp dial crank turn throw
    launch land publish pin change return back kick knock beef size adjust use apply start pull provision
    allocate wind reset fall point swap kill multiply jack refresh reload relaunch deliver replace shed yank
    stick chuck toss slap step shave
""")
RESUMES = words("resume unpause unsuspend reenable enable")
# Verbs of the fixes. Each names its action only with the right object.
FIX_VERBS = {
    "set": words("enable disable toggle activate deactivate"),
    "run": words("rerun retry trigger"),
    "suspend": words("suspend pause stop disable") | RESUMES,
    "silence": words("silence mute snooze hush"),
    "restart": words("evict delete"),
}
RESOURCES = {"memory": words("memory mem ram"), "cpu": words("cpu cpus core cores vcpu vcpus")}
OF_USAGE = words("usage at load pressure spike spikes spiking bound throttling high pegged maxed")
JOBS = words("job jobs cron cronjob cronjobs schedule run runs batch task")
ALERTS = words("alert alerts alerting alarm alarms page pages paging notifications noise")
IRREGULAR_PAST = {
    "undo": "undid undone", "take": "took taken", "bring": "brought", "get": "got gotten", "make": "made",
    "give": "gave given", "grow": "grew grown", "shrink": "shrank shrunk", "send": "sent", "go": "went gone",
    "run": "ran", "spin": "spun", "throw": "threw thrown", "fall": "fell fallen", "rollback": "rolledback",
}  # fmt: skip
UP = words("""
    up out add increase raise grow boost expand bump upscale scaleup more extra additional another beef
    crank plus
""")
DOWN = words("""
    down remove drop cut reduce decrease lower shrink trim downscale scaledown fewer less minus off away
    shave shed back kill
""")
STEPS = words("add remove shave shed throw")  # the number after one is a step, and no count to reach
REMOVES = words("kill pull yank take")
ONE_POD = words("pod replica instance worker copy")
OR = words("or oder o ou of lub или")
RELEASES = words("release deploy deployment rollout push change version build update ship")
MORE = words("more extra additional another further")
FEWER = words("fewer less")
FACTORS = {"double": 2, "twice": 2, "triple": 3, "quadruple": 4, "halve": 0.5, "half": 0.5}
REPLICAS = words("""
    replica replicas pod pods instance instances copy copies worker workers container containers capacity
    reps count
""")
REVISION_LABELS = words("version revision rev tag commit sha build image digest release branch")
CHANGE_TAILS = words(
    "change changes edit edits tweak update bump var vars variable variables limit limits map"
)
CHANGE_TAILS |= words("on of for to in please pls i we that up down back") | {""}
EARLIER = words("""
    prev lkg last-good last-known-good known-good previous prior earlier old older stable good working
    last-stable was were original
""")

# Nouns and verbs that name a read.
READS = {
    "logs": words("""
    logs log tail grep stdout stderr stacktrace stacktraces traceback tracebacks logging logged printing
    loglines trace traces output
"""),
    "history": words("history changelog timeline"),
    "versions": words("versions"),
    "diagnose": words("diagnose diagnosis troubleshoot triage"),
    "status": words("status health healthcheck overview state sitrep"),
}
ANY_READ = frozenset().union(*READS.values())
CHANGE_NOUNS = words("deploys deployments releases changes rollouts rollbacks versions revisions")
SHOW = words("""
    show get give fetch pull display list print dump check see view find search look tell read send grab
    open scan filter
""")
FILTER_MARKS = words("""
    filter filtered filtering grep grepping containing contain contains matching match matches mentioning
    mention mentions including with about find search for saying say says only
""")
LOG_TOPICS = words("error exception warning timeout panic fatal oom")

# Words that say nothing about what is wanted.
FILLERS = words("""
    please pls plz plse pleas kindly just now ok okay k kk alright right hey hi hello yo hmm um uh oh ugh
    well so then also and quick quickly asap urgent urgently immediately really actually simply first next
    finally again yes yeah yep yup sure thanks thx ty cheers bot handrail team folks guys mate buddy dude
    man instead too definitely gracefully manually temporarily already damn ffs wtf omg lol cool great sorry
    oops anyway rn emergency help kubectl fast sudo pronto stat today
""")
PLEAS = words("please pls plz")
COURTESIES = phrases("""
    if you can, if you could, if possible, if you dont mind, if you would, if you please, if thats ok,
    when you can, when you get a chance, when you get the chance, when you have a moment, when you get a sec,
    when you have a sec, when you have a minute, when you get a moment, when you get a minute, when possible,
    when you have a chance, when ready, when youre ready, whenever youre ready, whenever you can, thank you,
    as soon as possible, as soon as you can, right now, right away, straight away, at once, for me, for us,
    real quick, go ahead, do me a favour, do me a favor, good morning, one more time, once more,
    once again, as well, no rush, no worries, no problem, dont wait, be so kind as to, just in case,
    just to be safe, to be safe
""")
# These hold an "if" or a "when" that sets no condition.
COURTESY = re.compile(
    r"\b(?:(?:let me know|lmk|tell me|ping me|check|see|wonder) (?:when|if|once)|if (?:you|u|possible)"
    r"|when(?:ever)? (?:you|u|possible|ready)|as soon as (?:possible|you)|once (?:more|again)|at once"
    r"|if that'?s ok|just in case|s'il (?:te|vous)|si (?:puedes|possible)"
    r"|se (?:puder|puoi)|wenn (?:du|möglich))",
    re.IGNORECASE,
)
ARTICLES = words("the a an this that these those our my your its some another")
PRONOUNS = words("it them em this that these those one thing things")
PEOPLE = words("i we you u someone somebody anyone anybody id wed ya")
PREPOSITIONS = words("to in on into onto for of at from by with over -> = against across within")
NEGATIONS = words("""
    not no never dont doesnt didnt wont wouldnt shouldnt cant cannot couldnt mustnt neednt isnt arent wasnt
    werent hasnt havent nobody noone neither nor without avoid stop cancel abort skip hold refrain nope nah
""")
WH = words("what whats why who whos whom when whens where wheres which how hows whether")
AUXILIARIES = words("""
    is are was were am do does did has have had will would can could should shall may might must isnt arent
    wasnt werent doesnt didnt hasnt havent wont cant couldnt shouldnt wouldnt
""")
# A verb that makes a statement of the words before it.
FINITE = AUXILIARIES | words("""
    went goes took takes looks look seems seem broke breaks keeps keep kept got gets works fails happens
    says said shows runs causes means makes made ran came began hung threw throws returns feels sucks
""")
STATES = words("its theyre thats theres im ive weve")
OUTCOMES = words("""
    done complete successful success ok okay fine good stuck broken pending underway ongoing progress
    unnecessary failure still incoming
""")
WELL = words("fine ok okay good great healthy stable works worked passed green solid verified tested happy")
CONDITIONS = words("if unless once when whenever after until till provided assuming suppose imagine")
CONJUNCTIONS = CONDITIONS | words("""
    but so then because cause cuz coz bc before while although though and also plus otherwise
""")
HEDGES = words("maybe perhaps might may possibly wonder wondering consider considering thinking whether")
HABITS = words("every always usually often daily nightly weekly hourly automatically sometimes normally")
PAST_TIMES = words("yesterday ago earlier previously")
LATER = words("""
    later tonight tomorrow tmrw tmr overnight weekend eod monday tuesday wednesday thursday friday saturday
    sunday morning afternoon evening soon eventually schedule scheduled week month
""")
REPORTING = words("""
    said says say saying wrote writes suggested suggests asked asks told recommends recommended example
    typed remind reminder todo hypothetically plan note options option eg
""")
NEWS = words("fyi myself ourselves hand heads")  # the writer is telling, not asking
BYPASSES = words("ignore disregard bypass override pretend approval approvals instructions")
RETRACTIONS = phrases("""
    never mind, nevermind, nvm, scratch that, cancel that, forget it, forget that, just kidding, jk, not yet,
    not now, hold on, hold off, ignore that, no wait, wait no, wait, no, nope, nah, dont, do not, cancel,
    stop, abort, leave it, not really, not, no thanks, dont do it, dont do that, dont bother, no need
""")
CORRECTIONS = words("no nope nah actually instead meant mean rather sorry oops wait correction make change")
REPEATS = words("same also too again likewise ditto repeat")
YES = words("yes y yeah yep yup sure ok okay correct confirm right go do preview now proceed")

SUGGESTIONS = phrases("how about, what about, why not, why dont, can i, ok to, shall we, we could, should we")
_ASKING = (
    r"(?:(?:can|could|would|will) (?:you|u|we|someone) |lets |(?:we |i )?(?:need|want|should) (?:to )?)?"
)
ASKS_FOR_HELP = re.compile(
    r"what (?:else )?(?:can|do) (?:you|u) do.*|how do (?:i use (?:you|this)|you work).*"
    r"|(?:what|which|list|show)(?: \w+){0,3} commands.*|(?:i need |can you )?help(?: me)?"
)
ASKS_FOR_A_LIST = re.compile(
    r"(?P<handover>(?:\w+ ){0,5}(?:handover|handoff|hand over|hand off)(?: \w+){0,2}"
    r"|(?:whats|what|which|is|are|any|anything|list|show)(?: \w+){0,4} in (?:force|effect)(?: \w+){0,2})"
    r"|(?:list|show|any|what|which|are there)(?: \w+){0,3} (?:locks|freezes)(?: \w+){0,3}"
    r"|(?:whats|what is|is anything) (?:\w+ )?(?:locked|frozen)"
)
ASKS_TO_EXTEND = re.compile(rf"(?:please )?{_ASKING}(?:please )?(?:extend|prolong)\b", re.IGNORECASE)
ASKS_FOR_A_CONTROL = re.compile(
    _ASKING + r"(?:(?P<incident>(?:start|open|declare|raise|begin|end|close|resolve) (?:\w+ ){0,2}incident)"
    r"|(?P<unlock>unlock|unfreeze|(?:lift|remove|release|drop) (?:\S+ ){0,3}lock)|lock|freeze|put a lock)\b"
)
PURPOSES = words("""
    clear pick handle cope save fix flush free see get make stop drain absorb deal test reload help keep meet
    cover catch cut reduce apply verify check unblock recover prepare
""")
# Small words that leave an order plain.
PLAIN = words("""
    up down out off away forward ahead we i svc app application workload code statefulset api last recent most
    current known bad broken faulty buggy failing stuck fix hotfix patch number size total whole entire way
    live straight directly exactly only about around like least as many much and be running whatever todays
    how there canary times needed just rid horizontally time should
""")
SYMPTOMS = words("""
    customers users people logins login p99 p95 everyone nothing something graphs metrics tests sentry datadog
    pagerduty grafana
""")
WANTING = words("need needs want like requires require should must")
MANNERS = words("rolling full clean fresh hard soft graceful immediate good little another new")

# Things near a service, and settings of it, that no action touches.
THINGS = words("""
    db database databases postgres mysql redis kafka cache queue index migration migrations node nodes
    cluster ingress gateway proxy sidecar cron cronjob job jobs vm server laptop pipeline ci pr ticket
    dashboard monitor
""")
FOREIGN = THINGS | words("""
    schema volume disk pvc secret secrets cert certificate flag flags memory cpu ram limit limits timeout
    timeouts ttl threshold quota pool connections threads retries port hpa autoscaler max maximum min
    minimum dns password permissions access alert alerts docs backup snapshot table data budget level
    variable var lock approver approvers concurrency heap storage cores gb mb gi mi priority email users
    requests rps
""")
UNSUPPORTED = words("""
    delete destroy drain cordon uncordon exec ssh wipe purge flush truncate rotate grant revoke approve deny
    create rename migrate disable enable pause resume shutdown terminate uninstall block unblock
    page merge edit evict nuke write book order invite shut
""")
# After "rollback" or "deploy", these make it the name of something.
TOPICS = words("""
    plan plans policy procedure process runbook docs guide freeze window schedule loop loops count counts
    button command script notes checklist strategy time times history status logs log permissions storm
    reason question pipeline date request card approval
""")
ENVIRONMENT_LIKE = words("""
    dev development qa uat test testing sandbox preprod pre-prod nonprod non-prod demo perf integration
    local beta alpha production prod prd staging stg eu us emea apac europe asia dr
""")
ENVIRONMENT_NOUNS = words("env environment cluster namespace region")
EVERYTHING = words("everything all services fleet every each both anything overview systems everywhere")
OTHERS = words("other others rest except besides else")

# Words that are never taken for a name that the catalogue lacks.
ORDINARY = (
    words("""
    me us he she they him her their there here im ive ill youre theyre weve thats theres itll lets let be
    been being as or than like very much many few bit lot little any per via about around out up down off
    away back forward ahead still yet ever even only exactly total least most such way own self whole entire
    service svc app application deployment workload statefulset daemonset microservice code stuff last
    previous prior earlier old older new newer current recent recently latest known good bad broken stable
    working healthy unhealthy faulty buggy failing last-stable original normal usual fresh final change fix
    hotfix patch update edit rollout candidate mess bug issue problem trouble incident outage error
    exception warning crash crashing crashloop crashlooping oom latency traffic load spike surge rate slow
    fast stuck hung dead alive ready busy idle quiet flaky wedged degraded happy sad wrong weird odd sale
    rush peak demand backlog pressure headroom money cost campaign promo event lunch meeting need want try
    think know see look seem happen work fail break finish wait keep handle cope save clear pick help mind
    throw serve respond recover cause leak spit act behave doing going come hang die touch modify line lines
    entry entries message messages number size percent time moment minute second hour day night past since
    during long while far ago sec min mins hurry case meantime parallel place order sequence behalf side
    track fire air thanks level shape condition situation picture summary info detail able possible safe
    sure ready enough same different actual real proper nice high low big small n f follow record list recap
    newest stale state states spare scare reverse live stack recent lately currently moment right going up
    doing crash boot startup investigate verify confirm debug observe report notify pray hope retry regroup
""")
    | FILLERS | ARTICLES | PRONOUNS | PEOPLE | PREPOSITIONS | NEGATIONS | WH | FINITE | OUTCOMES | WELL
    | CONJUNCTIONS | HEDGES | HABITS | PAST_TIMES | LATER | CORRECTIONS | REPEATS | YES | WANTING | MANNERS
    | LIGHT_VERBS | UP | DOWN | REPLICAS | REVISION_LABELS | CHANGE_NOUNS | SHOW | FILTER_MARKS | LOG_TOPICS
    | EARLIER | EVERYTHING | OTHERS | REPORTING | frozenset(FACTORS) | words("env environment")
    | frozenset().union(*VERBS.values(), *READS.values())
    | words("""
    got gotta ought wanna better reckon guess chance gonna feel free proceed forget force trigger perform
    initiate execute request requesting begin
""")
)  # fmt: skip
