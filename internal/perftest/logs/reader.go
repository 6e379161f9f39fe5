package logs

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	ruleStart = "----------"
	// mostContinued bounds the lines of a command, and longestHeader the bytes of a header.
	mostContinued = 100
	longestHeader = 512
)

var (
	consoleTitle = regexp.MustCompile(`\b(?:RDMA_Write(?:_imm)?|RDMA_Read|Send|Atomic) [\w ]*?(?:BW|Latency) Test\b`)
	headerColumn = regexp.MustCompile(`#bytes|#iterations|(?:\w+ |[\d.]+% )?\w+\[[^\]]*\]|tps average`)
	settingValue = regexp.MustCompile(`^\w[\w.-]*`)
	// These two are whole messages of perftest's, which other programs' do not pass for.
	cannotConnect = regexp.MustCompile(`Couldn't connect to \S+:\d+`)
	noSuchDevice  = regexp.MustCompile(`IB device \S+ not found|Port number \d+ state is `)
)

// startFailures are what perftest says when it gives up before its banner.
var startFailures = []string{
	"Couldn't listen to port", "Unable to open file descriptor for socket connection",
	"Unable to init the socket connection", "Did not detect devices", "Unable to find the Infiniband/RoCE device",
	"Couldn't get context for the device", "Couldn't set the link layer", "Couldn't create IB resources",
	"Unable to create RDMA_CM resources", "Unable to perform rdma_client function",
	"Unable to perform rdma_server function", "Unable to create the resources needed by comm struct",
	"Parser function exited with Error", "Couldn't initialize ROCm device", "Couldn't init GPU context",
	"Failed to get PCI Bus ID", "Couldn't get data direct sysfs path",
}

// Regular expressions are slow on a long log, so plain searches keep most lines from them.

func titleIn(line string) string {
	end := max(strings.Index(line, "BW Test"), strings.Index(line, "Latency Test"))
	if end < 0 {
		return ""
	}
	inTitle := func(r rune) bool { return r == ' ' || r == '_' || unicode.IsLetter(r) }
	start := len(strings.TrimRightFunc(line[:end], inTitle))
	if start >= end-len("Send") {
		return ""
	}
	return consoleTitle.FindString(line[start:])
}

func isFailure(line string) bool {
	line = strings.ToLower(line)
	says := func(phrase string) bool { return strings.Contains(line, phrase) }
	if says("failed") || says("couldn't") || says("unable to") {
		return true
	}
	endsWord := func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	return says("error") && slices.Contains(strings.FieldsFunc(line, endsWord), "error")
}

func isStartFailure(line string) bool {
	if strings.Contains(line, "IB device ") || strings.Contains(line, "Port number ") {
		return noSuchDevice.MatchString(line)
	}
	return cannotConnect.MatchString(line) ||
		slices.ContainsFunc(startFailures, func(message string) bool { return strings.Contains(line, message) })
}

func isHeader(line string) bool {
	return strings.Contains(line, size) && strings.Contains(line, iterations)
}

func isRow(words []string) bool { return len(words) >= 2 && isDigits(words[0]) && isDigits(words[1]) }

// reader follows the console output of one process, or of a server and its client mixed together.
type reader struct {
	log     *logFile
	host    string
	current *transcript
	// skip is how many words, such as a time stamp, stand before the header and so before each row.
	skip int
	// aside is what the next header belongs to, if it starts no run.
	aside aside
	// memory and waiting are set from the line that tells of a GPU buffer, or of a server, until its title.
	memory  memory
	waiting bool
	// typed is the latest command, and continued the lines so far of one that goes on after a backslash.
	typed     command
	continued []string
}

// aside is a kind of extra output within a run, which has a header of its own.
type aside int

const (
	noAside aside = iota
	// samples are -H's and -U's, after which the header is repeated.
	samples
	// oneDirection is --report-both's, whose row is a part of the one before.
	oneDirection
)

func (r *reader) read(number int, line string) error {
	start, goesOn := strings.CutSuffix(line, `\`)
	if goesOn && (r.continued != nil || namesProgram(line)) {
		r.continued = append(r.continued, start)
		if len(r.continued) < mostContinued {
			return nil
		}
	}
	if r.continued != nil {
		line = strings.Join(append(r.continued, line), " ")
		r.continued = nil
	}
	if line == "" {
		return nil
	}
	if title := titleIn(line); title != "" {
		r.readTitle(number, title)
		return nil
	}
	if isHeader(line) {
		at := strings.Index(line, size)
		return r.readHeader(number, line[at:], len(strings.Fields(line[:at])))
	}
	words := strings.Fields(line)
	words = words[min(r.skip, len(words)):]
	if r.current != nil && isRow(words) {
		return r.readRow(number, words)
	}
	isCommand := r.readCommand(number, line, words)
	if isCommand && (r.typed.prompted || !isFailure(line)) {
		return nil
	}
	r.memory = max(r.memory, memoryIn(line))
	if strings.Contains(line, "Waiting for client to connect") {
		r.waiting = true
	}
	if r.isBetweenRuns() && isStartFailure(line) {
		r.startFailed(number, strings.Join(words, " "))
		return nil
	}
	if r.current == nil {
		return nil
	}
	return r.readWithinRun(line, words)
}

func (r *reader) readWithinRun(line string, words []string) error {
	t := r.current
	switch {
	case strings.HasSuffix(line, "#, usec"):
		r.aside = samples
	case strings.HasSuffix(line, "#, cycles"):
		return errCycles
	case strings.HasSuffix(line, "Local results:") || strings.HasSuffix(line, "Remote results:"):
		r.aside = oneDirection
	case strings.Contains(line, ruleStart):
		t.rulesAfterRows++
		if len(t.rows) > 0 && t.failure == "" {
			t.closed = true
		}
	case strings.Contains(line, " address: LID"):
		t.addresses = append(t.addresses, strings.Join(words, " "))
		t.readAddress(strings.Fields(line))
	case !t.closed && t.failure == "" && isFailure(line):
		t.failure = strings.Join(words, " ")
	case len(t.rows) == 0:
		t.readSettings(line)
	}
	return nil
}

func (r *reader) isBetweenRuns() bool {
	t := r.current
	return t == nil || t.closed || r.lastCommand().line > t.lastHeading
}

// startFailed records a run that gave up before its banner. Only a command can tell its test.
func (r *reader) startFailed(number int, message string) {
	typed := r.lastCommand()
	if r.current != nil && typed.line < r.current.lastHeading {
		typed = command{}
	}
	t := typed.transcript()
	t.failure = "perftest failed before it measured: " + message
	t.headers = t.ends // a table is another run's
	r.start(number, t)
}

func (r *reader) readTitle(number int, title string) {
	// Two ends whose lines are mixed both print their titles before they connect.
	t := r.current
	isOtherEnd := t != nil && t.title == title && t.isLoneAndUnconnected()
	if !isOtherEnd {
		next := newTranscript(title)
		if t != nil && t.mayStillPrint() {
			next.beside = t
		}
		r.start(number, next)
		return
	}
	t.ends++
	t.lastHeading = number
	t.cyclesLine = cmp.Or(t.cyclesLine, r.log.cycles[t.program()].line)
	r.passNotesTo(t)
}

// isLoneAndUnconnected reports whether one end has printed its title, and has got no further.
func (t *transcript) isLoneAndUnconnected() bool {
	return t.ends == 1 && t.headers == 0 && t.failure == "" && len(t.remote) == 0
}

func (r *reader) start(number int, t *transcript) {
	t.line = number
	t.lastHeading = number
	t.host = r.host
	r.passNotesTo(t)
	r.log.add(t)
	r.current = t
	r.aside = noAside
}

// passNotesTo gives a run what perftest printed ahead of its title.
func (r *reader) passNotesTo(t *transcript) {
	t.memory = max(t.memory, r.memory)
	t.waited = t.waited || r.waiting
	r.memory = inHost
	r.waiting = false
}

var errNoTitle = errors.New(`no title such as "RDMA_Write BW Test", nor a command such as ib_write_bw, ` +
	"says which test this table is from; add one of them above it")

// readHeader decides which run a table belongs to, and starts one if need be.
func (r *reader) readHeader(number int, line string, skip int) error {
	t := r.current
	typed := r.lastCommand()
	switch {
	case t == nil || typed.ends(t):
		r.start(number, typed.transcript())
	case r.aside != noAside && t.headers > 0:
		t.rulesBetweenRows = true
		return nil
	case t.headers < t.ends:
		// It is the header that the current run still owes.
	case t.ends == 1 && t.mirrorsBeside() && t.beside.headers == 0:
		t.ends++
	case t.beside != nil && t.beside.headers == 0:
		return errMixed
	default:
		// A further table with no title of its own is another run of the same test.
		r.start(number, &transcript{title: t.title, ends: 1, settings: t.settings, memory: t.memory})
	}
	t = r.current
	if t.title == "" {
		return errNoTitle
	}
	t.headers++
	t.lastHeading = number
	t.table = newTable(headerColumn.FindAllString(line[:min(len(line), longestHeader)], -1))
	r.skip = skip
	const commonColumns = 2 // #bytes and #iterations say nothing of what was measured
	wrongMeasure := t.table.isOfLatency() != strings.HasSuffix(t.program(), "_lat")
	if wrongMeasure && len(t.table.columns) > commonColumns {
		return fmt.Errorf("this table is not that of the %q above it; "+
			"add its own title or command, or give each test its own file", t.title)
	}
	return nil
}

// ends reports whether the command stands between t's title and the next table, so that the
// table is not t's.
func (c command) ends(t *transcript) bool {
	if c.line < t.lastHeading {
		return false
	}
	if c.program != "" && c.program != t.program() {
		return true
	}
	awaitsTable := t.headers == 0 && t.failure == ""
	onlyMentioned := !c.prompted && c.program != "" && len(c.flags) == 0
	return !awaitsTable && !onlyMentioned
}

func (r *reader) readRow(number int, words []string) error {
	t := r.current
	numbers := slices.IndexFunc(words, func(word string) bool { return !isNumber(word) })
	if numbers < 0 {
		numbers = len(words)
	}
	if !t.table.fits(numbers) {
		fitsOtherRun := t.beside != nil && t.beside.table.fits(numbers)
		if fitsOtherRun && !t.closed && !t.mirrorsBeside() {
			return errMixed
		}
		if t.table != nil && !t.closed && t.unread == "" {
			t.unread = fmt.Sprintf("line %d has %d numbers under %d columns, and was left out",
				number, numbers, len(t.table.columns))
		}
		if t.table != nil {
			r.aside = noAside
		}
		return nil
	}
	isPart := r.aside == oneDirection
	r.aside = noAside
	if isPart {
		return nil
	}
	typed := r.lastCommand()
	afterCommand := typed.prompted && len(t.rows) > 0 && typed.line > t.rows[len(t.rows)-1].line
	afterEnd := t.closed && !t.rulesBetweenRows
	if (afterEnd || afterCommand) && !t.hasBothEnds() {
		return errMixed
	}
	t.rows = append(t.rows, row{line: number, table: t.table, cells: words[:numbers]})
	r.log.rows++
	t.rulesAfterRows = 0
	t.failure = "" // what came before a row was only a warning
	return nil
}

func isDigits(word string) bool {
	return word != "" && !strings.ContainsFunc(word, func(r rune) bool { return r < '0' || r > '9' })
}

func isNumber(word string) bool {
	whole, fraction, hasPoint := strings.Cut(word, ".")
	unsigned := strings.TrimPrefix(word, "-")
	isDecimal := isDigits(whole) && (!hasPoint || isDigits(fraction))
	return isDecimal || unsigned == "inf" || unsigned == "nan"
}
