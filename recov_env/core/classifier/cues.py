"""The words in which services, clients and drivers name each fault.

Cues are matched against `plain_words`, so "rate limit" also finds RateLimit and RATE_LIMIT.
EXACT cues are read in any exception and can clear a write to be sent again, so a wording that a
tool could use for a refusal of its own belongs in LOOSE. Every gap in a cue is bounded.
"""

import functools
import re

from recov_env.core.fault_kinds import Event

MOST_READ = 2000  # characters from each end of a text. A traceback has its error last.

# What an error quotes says nothing of the fault: addresses, settings, source lines and statements.
_QUOTED = re.compile(
    r"https?://\S+|(?<=url: )/\S+|\b\w*timeout=[\w.]+|^ +File \".*\n(?: {4}.*\n)*|\[SQL: .*"
    r"|x-rate-?limit-[\w-]+|(?<=argument )'\w+'",
    re.IGNORECASE | re.MULTILINE,
)
# Neo4j, ZooKeeper and WebDriver call a connection a session. A JSON body's code is about a login.
_LOST_SESSION = re.compile(
    r'(?<!")\bSessionExpired(Exception)?\b|invalid session id(?=: session deleted)'
    r"|(InvalidSessionId|NoSuchSession)Exception(: (Message: )?invalid session id)?"
)
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|[_\s]+")


def without_sources(text: str) -> str:
    """The two ends of a text, less what it quotes."""
    if len(text) > 2 * MOST_READ:
        text = f"{text[:MOST_READ]}\n{text[-MOST_READ:]}"
    return _QUOTED.sub(" ", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def plain_words(text: str) -> str:
    text = _LOST_SESSION.sub("connection lost", without_sources(text))
    return _WORD_BREAK.sub(" ", text).strip().lower()


def _any(*cues: str) -> re.Pattern[str]:
    return re.compile("|".join(cues))


def _near(one: str, other: str, gap: int = 30) -> str:
    """Both, in either order, with at most `gap` characters between them."""
    return rf"(?:{one}).{{0,{gap}}}(?:{other})|(?:{other}).{{0,{gap}}}(?:{one})"


_CANNOT = r"(failed to|unable to|could ?not|couldn't|can ?not|can't)"
_BE = r"(is |are |was |were |has |have |been )*"
_CREDENTIAL = (
    r"((?<!page )(?<!next )(?<!sync )(?<!pagination )(?<!continuation )token|credentials?|session"
    r"|jwt|api.?key|(access|subscription|consumer|license) key|client secret|signature"
    r"|password|login)"
)
_SERVICE = (
    r"\b(service|server|backend|upstream|api|endpoint|database|cluster|broker|system"
    r"|model|engine)s?"
)
_NODE = rf"({_SERVICE}|\b(node|host|coordinator|leader|replica|shard|listener|provider|instance)s?)"
_CONTENT = r"\b(video|content|post|page|file|item|listing|tweet|track|product|feature|user)s?"
_PARAMETER = r"\b(param|arg(ument)?s?\b|field|attribute|propert|column|header|payload|variable)"

_UNPAID = r"(more|enough|no|remaining) credits|credits? (\w+ ){0,2}(exhausted|depleted)|top up"

_NO_CONNECTION = (
    r"conn(ection)? ?refused|actively refused|no route to host|(network|host) (is )?unreachable",
    r"e(net|host)unreach|enotfound|eai again|getaddrinfo|gaierror|no such host|nodename nor",
    r"name (or service not known|resolution|not resolved)|dns (resolution|lookup)|nxdomain",
    r"(not|n't|to) resolve host|(host|name) could not be resolved|unknown host exception",
    r"could not translate host|failed to establish a new connection|connection attempts failed",
    rf"{_CANNOT} connect to|(?<!upstream )connect error|client connector error",
    r"new connection error|endpoint connection error|(unable to|not) establish (a )?connection",
)
_BROKEN_CONNECTION = (
    r"(connection|stream|conn)( was)? ?reset|reset by peer|broken pipe|\bepipe|econnaborted",
    r"hang up|disconnected|rst stream|goaway|\beof\b|incomplete ?(chunked )?read",
    rf"connection (to \S+ )?{_BE}(unexpectedly |forcibly |prematurely )?"
    r"(abort|closed|lost|broken|dropped|terminat|interrupted|ended)",
    r"(closed|lost|dropped|terminating) (the |network )?connection|remote end hung up",
    rf"(socket|side|stream|transport) {_BE}(closed|removed)|premature(ly)? (close|end)",
    r"server has gone away|transport is closing|ended (early|unexpectedly|prematurely)",
    r"empty reply|(malformed|truncated|garbled|incomplete) (reply|response)|bad record mac",
    _near(r"reply|response|stream", "cut off", 12),
    r"json ?decode|unexpected end of|chunked encoding|bad status line|payload is not completed",
    r"communications? link failure|packets out of order|closed network connection",
    r"defunct connection|unexpected disconnect|data (to|from) the peer",
    rf"\b(browser|target page|page|tab) {_BE}crashed|\b(browser {_BE}|target )closed",
    r"execution context was destroyed",
)
_LOST_RACE = r"deadlock|could not serialize access|database (table )?is locked|unable to lock row"

# These are more exact than a status. The first that matches names the fault.
EXACT = (
    # They look like a rate limit or a stale token, but neither time nor a refresh will help.
    (Event.GONE, _any(
        r"insufficient (quota|credits?|balance|(\w+ )?(scopes?|permissions?|privileges?))",
        r"credit balance|out of credits|(storage|disk) quota|missing scope|payment required",
        r"billing (hard limit|is not|not active|details|disabled)|certificate verify failed",
        r"(account|organization|project)\b.{0,30} (suspended|deactivated|disabled)",
        r"account inactive|(trial|subscription|plan) (has |is )?(expired|ended)",
    )),
    (Event.RATE_LIMIT, _any(
        r"\brate.?limit|ratelimit|throttl|slow ?down",
        r"too ?many ?(\w+ ){0,2}(requests|queries|calls)",
        r"resource (has been )?exhausted|quota.{0,40}(exceeded|exhausted|reached)|over query limit",
        r"(exceeded|reached|over|out of).{0,40}quota|throughput exceeded|abuse detection",
        r"\b(rate|(requests?|calls?|daily|usage|api|activity|bandwidth|concurrency) limit) "
        rf"{_BE}(exceeded|reached|too|is large)",
        r"(requests|calls|tokens|queries) (per|a|/) ?(sec|min|hour|day)|flood (wait|control)",
        r"too (frequent|quickly|fast)|too much (request|traffic)|calls to this api have exceeded",
        r"(exceeded|reached|hit) (\w+ ){0,3}(request|call|daily|hourly|usage|concurrency) limit",
        r"(exceeded|reached) (\w+ ){0,4}number of (\w+ )?(requests|calls)|spike arrest",
        r"take a break for \d",
    )),
    (Event.AUTH, _any(
        rf"{_CREDENTIAL}\b.{{0,40}}\b(expired|revoked)",
        rf"(expired|invalid|incorrect|bad|missing) (\w+ ){{0,2}}{_CREDENTIAL}\b",
        r"((access|auth|bearer|refresh) token|^token|credentials?|api.?key)( provided)? "
        rf"{_BE}(invalid|not valid|no longer valid|missing|incorrect)",
        r"unauthenticated|not authenticated|\bauth(entication)? (fail|error|required)|invalid auth",
        rf"invalid (grant|client)\b|security token|reauthenticat|{_CANNOT} authenticate",
        r"(active|valid|parse|validating) access token|token (validation|verification) failed",
        r"signature (does not|doesn't) match|unrecognized client|bad authentication",
    )),
    (Event.TIMEOUT, _any(
        r"timed.?out|deadline exceeded|timeout (error|exception|expired|exceeded|reached|after)",
        r"(read|write|connect|connection|request|gateway|socket|pool|statement|i/o|wait|handshake"
        r"|headers|upstream) time.?out",
        r"timeout (of \d|while|waiting|awaiting|occurred|\d+ ?ms)|did not (properly )?respond",
        r"no (reply|response) (in|within)|(execution|statement) time (limit )?exceeded",
    )),
    (Event.OUTAGE, _any(*_NO_CONNECTION)),
    (Event.GLITCH, _any(*_BROKEN_CONNECTION, _LOST_RACE)),
    (Event.OUTAGE, _any(
        rf"{_SERVICE} {_BE}(temporarily |currently |too )?(unavailable|busy|down\b|at capacity)",
        r"bad gateway|overloaded|internal server|backend error|service temporar|over capacity",
        r"(for|under|scheduled) maintenance|no (healthy|live) upstream|resource temporarily unav",
        r"too many (connections|clients)|is (starting up|shutting down|currently loading)",
        r"in recovery mode|connection slots are reserved|loading the dataset in memory|clusterdown",
    )),
    (Event.GONE, _any(
        r"decommissioned|discontinued|no longer (available|supported|exists)|sunset",
        r"(has been|was|is) (retired|shut down)|permanently (removed|disabled)",
        r"(model|endpoint|api|version|tool)\b.{0,60} (has been|was|is) (deprecated|removed)",
        r"unknown tool|not a valid tool|api (is |currently )*disabled",
        r"deprecated (endpoint|version)",
        rf"\b(model|tool|method|resource|chat|channel|bucket|table|index) (\S+ )?{_BE}not found",
        r"access denied exception|not authorized to perform",
    )),
)  # fmt: skip

# A 400 or a 403 is sent for many faults. Beside one, which is the refusal, these tell which.
BESIDE_A_STATUS = (
    (Event.RATE_LIMIT, _any(
        rf"\b(usage|request|call|sending|daily|hourly|user) limits? {_BE}(exceeded|reached)",
        r"too many (\w+ )?(attempts|tries|logins)|(hit|reached) your limit|wait a few \w+ before",
    )),
    (Event.AUTH, _any(
        rf"{_CREDENTIAL} {_BE}(not active|no longer valid)|not (logged|signed) in|login required",
        r"(log|sign) ?in again|time too skewed",
    )),
    (Event.GONE, _any(
        rf"\b(model|deployment|project|repository) (\S+ )?(does not|doesn't) exist|{_UNPAID}",
        r"(country|region|location)\b.{0,20} not supported|(not|n't) have (access|permission)",
    )),
)  # fmt: skip

# These count only where a call is known to have failed, and no status says how. A fault comes
# twice where its phrases must be tried before the single words of the others.
LOOSE = (
    (Event.GONE, _any(
        r"forbidden: |access refused|authorization (failed|permission)|row level security",
        rf"{_CONTENT} {_BE}(unavailable|private)|(not|n't) available (in|for|on|to) (your|this)",
        _UNPAID,
        r"(requires?|only (available )?(for|on|to)) (an? )?(paid|premium|pro|enterprise)\b",
        r"(premium|paid) (endpoint|feature|plan)|(not|n't) (\w+ ){1,3}your (\w+ )?(plan|tier)",
        r"no pg hba|(not|n't) (in|on) (the|your) (\w+ )?(allow|white) ?list",
        r"self signed cert|certificate (has expired|signed by unknown)|local issuer cert",
        r"<title>(just a moment|attention required)|captcha|access not configured|manifest unknown",
    )),
    (Event.OUTAGE, _any(
        r"(establishing|opening) an? (\w+ )?connection|could not open a connection",
        r"(find|reach|communicate with) any (\w+ ){0,2}(node|server|service|host|broker)",
        r"routing (information|table)|could not query the database|no responders",
        r"(load|loading|shutdown|startup|initialization|recovery|election) in progress",
        r"no longer (accepts writes|possible to write)|node not found|rejected execution",
    )),
    (Event.GLITCH, _any(
        rf"\b(page|channel|client|pool|session|context) {_BE}(already )?(closed|ended|destroyed)",
        r"(frame|element|node) (was |is |got )?(detached|not attached)|detached frame",
        r"stale element",
        r"unexpected token '?<|is not valid json|no existing session|ssh session|lock (was )?lost",
    )),
    (Event.SCHEMA_DRIFT, _any(
        r"invalid (value|param|argument|field|input|json payload)|(extra|additional) (inputs|prop)",
        r"(max|maximum|input|prompt) tokens?\b|token count|context (length|window)",
        r"(timeout|limit|quota|deadline)( \w+)? (must|should) be|argument must",
        _near(r"\b(column|field|property)\b", rf"not found|{_CANNOT} find|n[o']t exist", 20),
        r"(size|length|character|token) limit (of \d+ )?exceeded",
    )),
    (Event.RATE_LIMIT, _any(
        r"quota|limit (exceeded|reached)|wait a few (seconds|minutes)|cool.?down|\bflood",
        _near(r"\blimit", r"(hour|dai|month|second)ly|per (sec|min|hour|day|month)|concurren"),
        r"too many (\w+ ){0,2}(attempts|tries|times|orders|messages|operations|updates|logins)",
        r"(reached|hit) (\w+ ){0,4}limit|limit how often|that too much|unusual traffic|frequency",
        r"retry.after|(again|retry) in \d|wait of \d|(run|ran) out of searches|\b[rt]p[md]\b",
        rf"\blimits? {_BE}(already )?(reached|exceeded|exhausted|hit)|limit resets?|\b[qrt]ps\b",
        r"too (many|much) (\w+ ){0,2}(retries|concurrent|simultaneous|emails|jobs|sessions)",
        r"exceed(s|ed)? (\w+ ){0,4}(capacity|allowance|throughput|rate\b)|too often|back ?off",
        r"(exceeded|exhausted) (your|its) (\w+ ){0,4}limit|wait (\w+ ){1,3}before|request rate",
        r"reduce your request|(allowance|tokens|requests) (\w+ )?(exhausted|used up)|usage cap",
    )),
    (Event.TIMEOUT, _any(
        r"time.?out|deadline|not respond|no (reply|response)|in time\b|time limit|max time ms",
        r"(took|taking|takes|ran|running|waited|waiting) (for )?too long|execution time",
        r"(not|n't|to) (\w+ ){1,5}within (the )?(\d|allotted|allowed|specified|configured)",
        r"task (was )?cancell?ed|missed (\w+ )?heartbeat|expiring \d+ record|unresponsive",
        r"\bstalled|still (running|pending|processing) after",
        r"(not|n't) (finish|complete) (in|after)",
        r"(longer|more) than \d+ ?(m?s\b|milli|sec|min)|(maximum|max) (\w+ )?(duration|run ?time)",
        r"(gave|giving) up waiting|wait(ing)? (time )?exceeded|(request|operation|lock) expired",
    )),
    (Event.AUTH, _any(
        _near(_CREDENTIAL, r"invalid|not valid|wrong|incorrect|not (accepted|provided|set)|expir"),
        rf"(\bno|locate|refresh|improper|malformed) (\w+ )?{_CREDENTIAL}",
        rf"{_CREDENTIAL} {_BE}(required|missing|not found)",
        r"access denied for user|wrongpass|noauth",
        r"(login|log in|sign in) (is )?(required|again|fail)",
        rf"{_CREDENTIAL} {_BE}(not active|inactive|no longer|rejected|stale|mismatch|not recogni)",
        rf"(please|must|need to|{_CANNOT}) (re ?)?(log ?in|sign in|authori[sz]e)|\bre ?login",
        rf"{_CANNOT} (get|obtain|acquire|fetch|refresh|verify) (\w+ ){{0,2}}{_CREDENTIAL}",
        r"(logged|signed) out|refresh error|\(publickey|must be (logged|signed) in|logon denied",
        r"(invalid|wrong|incorrect) (user ?name|app key|secret)|cookies? (\w+ ){0,2}expired",
        r"invalid nonce|recv window|clock skew|time too skewed|consent required|\bmfa\b|two factor",
        r"secret hash|not authorized\W.{0,20}unauthorized|(key|secret) (\w+ ){0,3}revoked",
    )),
    (Event.GLITCH, _any(
        r"glitch|\breset\b|truncated|garbled|corrupt|data loss|checksum|transient|network changed",
        r"(connection|network|socket|ssl|tls|transport|protocol|stream|read|write|i/?o) ?"
        r"(error|exception)",
        r"(fetch|network request) failed|failed to fetch$|network (failure|issue|problem)",
        r"expecting value|json parse|(invalid|not valid|parse|decode) json|unexpected token",
        r"unterminated string|invalid character '<'",
        r"handshake|no data received|wrong version number",
        _near(r"\bresponse|\breply", r"pars(e|ing)|decod|empty|invalid|ended|incomplete", 12),
        _near(r"connection|socket|stream|channel|transfer", r"closed|abort|interrupt|broken"),
        r"\baborted|error (while )?(sending|reading|writing|receiving)|(recv|send) failure",
        r"write conflict|serialization failure|try restarting transaction|bad connection",
        r"\bterminated|failed to respond|no http response|cut off",
        r"(ssl|tls) (\w+ ){1,2}(error|fail)|pars(e|ing) (the )?json|short (read|write)|hung up",
        r"lock (conflict|contention)|concurrent (update|modification)|stream (is not|isn't) writ",
        r"protocol (failure|violation)|\bsocket (\w+ )?(fail|clos)|transaction conflict",
        r"response (did not|didn't) contain",
        r"no (data|body|content) (in|from) (the )?(response|server)",
        rf"{_CANNOT} (read|receive) (the )?(response|data from|from (the )?(socket|connection))",
        r"\b(connection|network) (problem|issue|was lost)|\bload failed$",
        r"\berr (network|http2|quic)",
    )),
    (Event.OUTAGE, _any(
        r"outage|unavailable|offline|(is|are|be) down|maintenance|unreachable|unhealthy|\bbusy",
        r"(server|internal|system|service|upstream|temporary) (\w+ )?(error|failure|problem)",
        rf"{_NODE} {_BE}(currently |yet )?not (currently |yet )?(available|started|initiali[sz]ed)",
        rf"{_NODE} {_BE}(restarting|starting|initializing|loading|paused|stopped|crashed|dead)",
        rf"{_CANNOT} be connected|connection to (\S+ ){{1,4}}failed|daemon running",
        r"\bora ?-\d+: oracle",
        r"heavy (load|traffic)|high (traffic|volume)|try later|no space left|queue is full|\boom\b",
        r"experiencing (\w+ )?(issues|problems|difficult)|upstream request failed|warming up",
        r"connect(ion)? \w+ failed|refused to connect|is sealed",
        r"misconf\b|\bdns (err|fail|probe)",
        r"max retries per request|(not|n't) accepting (\w+ )?(connections|requests)|degraded",
        r"not (reachable|ready|running)|again (later|shortly|soon)",
        r"temporar|capacity|high (demand|load)",
        rf"{_SERVICE} {_BE}(currently )?not available|\bno (\w+ ){{1,2}}available|\bno available",
        rf"{_CANNOT} (connect|reach|be reached)|connect(ion)? (fail|exception)|error connecting",
        r"\bno (active )?connection|not connected|(connection|stream) (was )?(refused|rejected)",
        r"(no|not( the)?|not writable) (leader|primary|master)|leader not available|no brokers",
        rf"{_CANNOT} (handle|serve|service) (the|this|your) request|shards failed",
        r"server selection|not enough replicas|rebalanc|failover|read.?only (replica|transaction)",
        r"circuit.?break|pool (is )?(exhausted|full)",
        r"out of memory|max number of clients|on our end",
        r"server (had|encountered|experienced)|technical difficult|(node|exchange) not available",
    )),
    (Event.GONE, _any(
        r"(not|n't) have (\w+ ){0,3}(access|permission|privilege|right)",
        r"missing (access|permission)",
        r"(not|n't) have authorization|(lacks?|without) (\w+ ){0,2}(access|scope|privilege)",
        r"you (can ?not|can't|may not) (use|access)|cannot perform \w+ actions|not eligible",
        r"not (authorized|permitted|accessible|enabled|approved|entitled)|permission|access denied",
        r"(country|region|location|territory)\b.{0,20} not supported|unsupported (country|region)",
        r"unknown (channel|guild|member|message|user|webhook|interaction|role|topic|database)",
    )),
    (Event.AUTH, _any(
        r"\bauth\b|unauthori[sz]ed|authenticat|credential",
        r"api.?key|not authed|(access|bearer) token",
        r"not (logged|signed) in|(log|sign) ?in to|authorization (header|required)|\baadsts|\bjwt",
        r"(missing|no|invalid) authorization|signature",
    )),
    (Event.SCHEMA_DRIFT, _any(
        r"schema|validat|bad ?request|unprocessable|malformed|unexpected keyword|\binvalid|illegal",
        _near(_PARAMETER, r"missing|unknown|unrecogni|unsupported|required|unexpected|renamed", 40),
        _near(_PARAMETER, r"not (allowed|supported|accepted|defined)|n[o']t exist|no such", 40),
        _near(_PARAMETER, r"mandatory|incorrect|\bis error", 20),
        r"(missing|unknown|unrecogni[sz]ed|unsupported|required|unexpected|wrong|incorrect|bad) "
        r"(\w+ )?(value|input|request|type|key|option|format|operator)",
        r"(must|should) (be|have|contain|match|not|provide|specify)",
        r"(is|are) required|not (a )?valid",
        r"expected .{1,40}(got|but|received|found)|type mismatch|not of type|cannot query field",
        rf"{_CANNOT} (parse|deserialize|unmarshal|convert|cast|be (blank|empty|null))",
        r"pars(e|ing) (error|exception)|syntax error|error in your sql|deserializ",
        r"too (long|large|short|big)|out of range|(maximum|max) (\w+ )?(length|size)",
        r"(not|n't) support\b|only .{1,60} (is|are) (supported|allowed|accepted)|can only be",
        r"(is|are) not an? (\w+ )?(property|field|column|string|number|integer|array|object)",
        r"must (not )?(include|start|end|use|equal|set)|at (least|most) (one|\d)|is missing",
        r"not unique",
        r"\bempty (message|string|body|text|query|value|input)|(is|are) empty|mutually exclusive",
        r"(not|n't) match|mismatch|exceeds (\w+ ){0,4}(max|limit)|(greater|less|longer) than",
        r"undefined (column|field|param)|unknown (\w+ )?(function|identifier)",
        r"no viable alternative",
        r"with .{1,40} (is not|isn't) supported|(not|n't) supported (with|when|for this)",
        r"positional argument|reduce (the|your) (\w+ )?(amount|length|size|number|prompt)",
    )),
    (Event.GONE, _any(
        r"\bgone\b|not ?found|n[o']t exist|no such|non.?existent|\bno (\w+ ){1,3}found",
        rf"{_CANNOT} (find|be found|access|resolve to)",
        r"unimplemented|not (implemented|supported|available)",
        r"forbidden|denied|not allowed|restricted|blocked|banned|kicked|not (in|a member)\b",
        r"deprecated|disabled|deactivated|suspended|archived|deleted|removed|unsupported|obsolete",
        r"authorization failed|insufficient access|is private|upgrade (to|your)|subscri(be|ption)",
        r"failure to find|no matching (version|distribution)|\beacces|\beperm|\benoent|revoked",
        r"(is|are)n't available|no longer|end of life|not (verified|activated)|\bno access",
        r"\blocked",
        r"(not|n't) have an? \w+ (with|named)|(is|are)n't supported|\bno \w+ (with|named|matching)",
    )),
    (Event.OPAQUE, _any(
        r"opaque|went wrong|unknown|unspecified|unexpected (error|problem)|\"ok\": false",
        r"could not complete|operation failed|exited with",
        r"^(error|fail|failed|failure|exception)\W*$",
    )),
)  # fmt: skip

# A 409 or a 402 in words: the service works, and has said no to this request.
REFUSED = _any(
    r"already (exists|taken|in use|registered)|duplicate (key|entry|value)|unique constraint",
    r"card (was )?declined|insufficient funds|out of stock",
    r"conditional (check|request) failed|precondition failed",
    r"(foreign key|not.null|check) constraint",
)
# Like those, but too loose to clear a write.
LIKELY_REFUSED = _any(
    r"has been modified|(version|merge|edit) conflict|non fast forward|is not modified",
    r"already (been )?(\w+ed|paid|sent|a member)\b(?<!closed)(?<!reached)(?<!expired)(?<!exceeded)",
    r"cancell?ed by (the )?user|user (rejected|cancell?ed)|(payment|instrument) (was )?declined",
    r"content (management )?(policy|filter)|safety system|execution reverted|nonce too low",
)
ROLLED_BACK = _any(_LOST_RACE, r"serialization failure")
# A first request under the same idempotency key is still running.
KEY_IN_USE = _any(
    _near(
        r"idempoten|\b(same|this|that) key",
        r"in.use|in.progress|in.flight|outstanding|concurrent|processing|being (processed|used)"
        r"|running|pending|locked",
        80,
    ),
    r"\bkey (is )?(still |already |currently )?in use",
)
STILL_RUNNING = _any(
    r"in.progress|in.flight|outstanding|being processed|still (running|processing)"
)
NEVER_SENT = _any(
    *_NO_CONNECTION,
    r"connect (timeout|timed out|etimedout)|connection timeout to host|pool timeout",
    r"certificate verify failed",
)
TURNED_AWAY = _any(r"service (is )?(temporarily )?unavailable")  # a 503 in words
# Something may have got through, whatever the status says: this attempt, or an earlier one.
INTERRUPTED = _any(
    *_BROKEN_CONNECTION,
    r"read (timeout|timed out)|deadline exceeded|reset before headers|message larger than max",
    r"reached max retries: [1-9]|too many \d+ error responses|status (is )?unknown",
    r"cut off|premature|received metadata size",
)
# Beside these, a refusal may be that of a later request, or of only a part of this one.
DOUBTFUL = _any(
    r"timed?.?out|deadline|did not (properly )?respond|no (reply|response)",
    r"service (is )?(temporarily )?unavailable|bad gateway|internal server",
    r"partially|partial (success|failure|data|result)",
)


@functools.lru_cache(maxsize=32)  # the guard asks several questions of one error
def first_match(cues: tuple[tuple[Event, re.Pattern[str]], ...], words: str) -> Event | None:
    return next((event for event, cue in cues if cue.search(words)), None)
