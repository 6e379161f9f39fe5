package logs

import (
	"errors"
	"path"
	"slices"
	"strings"
)

var errCycles = errors.New("the latency is in cycles (-C), which cannot be turned into time; run it again without -C")

// command is a command line that a log shows.
type command struct {
	line int
	// program is such as "read_bw". It is empty where the command does not tell which test it runs.
	program string
	// flags holds the values of perftest's flags, by long name or else by letter.
	flags map[string]string
	// prompted is set where a shell's prompt stands before it.
	prompted bool
}

// cyclesFlag tells which command asked for -C, or has line 0.
type cyclesFlag struct {
	line int
	// runsBefore tells the commands of one run, such as a server's and its client's, from the next's.
	runsBefore int
}

// lettersWithValue are the short flags that take the rest of their word, or the next word.
const lettersWithValue = "wypdimsntuSxcqIoMrQAlDfBTLEJjKkXW"

// longNames spells out the short flags that matter here.
var longNames = map[rune]string{
	'C': "report-cycles",
	'b': "bidirectional",
	'g': "mcg",
	'q': "qp",
	'c': "connection",
	'd': "ib-dev",
	'A': "atomic_type",
}

// mentioningWords are those after which a program's name is only mentioned, and the program is not run.
var mentioningWords = strings.Fields("Done Exit Terminated Killed kill pkill killall pgrep pidof grep which man")

// programIn returns such as "read_bw" for /usr/bin/ib_read_bw, and nothing for any other word.
func programIn(word string) string {
	word = word[strings.LastIndexAny(word, "=:")+1:] // as in a script's "cmd=ib_read_bw"
	program, found := strings.CutPrefix(path.Base(word), "ib_")
	verb, measure, _ := strings.Cut(program, "_")
	if !found || titleVerbs[verb] == "" || titleMeasures[measure] == "" {
		return ""
	}
	return program
}

var (
	titleVerbs    = map[string]string{"write": "RDMA_Write", "read": "RDMA_Read", "send": "Send", "atomic": "Atomic"}
	titleMeasures = map[string]string{"bw": "BW", "lat": "Latency"}
	// shellWords sets operators apart, and drops quotes, so that a command within ssh's is seen too.
	shellWords = strings.NewReplacer("|", " ; ", ";", " ; ", "&&", " ; ", " &", " ; ", " # ", " ; ",
		`"`, " ", "'", " ", "(", " ", ")", " ", "`", " ", "[", " ", "]", " ", ",", " ")
)

// namesProgram is a quick test that most lines fail.
func namesProgram(line string) bool {
	return strings.Contains(line, "ib_") && (strings.Contains(line, "_bw") || strings.Contains(line, "_lat"))
}

// commandsIn finds the perftest commands on a line.
func commandsIn(line string) []command {
	if !namesProgram(line) {
		return nil
	}
	var commands []command
	words := strings.Fields(shellWords.Replace(line))
	for len(words) > 0 {
		end := slices.Index(words, ";")
		if end < 0 {
			end = len(words)
		}
		simple := words[:end]
		words = words[min(end+1, len(words)):]
		var flags map[string]string
		for i, word := range simple {
			if slices.Contains(mentioningWords, word) {
				break
			}
			if program := programIn(word); program != "" {
				if flags == nil {
					flags = parseFlags(simple[i+1:])
				}
				commands = append(commands, command{program: program, flags: flags})
			}
		}
	}
	return commands
}

// parseFlags reads arguments as getopt_long does, with short flags run together.
func parseFlags(args []string) map[string]string {
	flags := map[string]string{}
	for i := 0; i < len(args); i++ {
		next := ""
		if i+1 < len(args) {
			next = args[i+1]
		}
		if long, isLong := strings.CutPrefix(args[i], "--"); isLong {
			name, value, attached := strings.Cut(long, "=")
			if !attached {
				value = next
			}
			flags[name] = value
			continue
		}
		letters, isShort := strings.CutPrefix(args[i], "-")
		if !isShort {
			continue
		}
		for at, letter := range letters {
			name, named := longNames[letter]
			if !named {
				name = string(letter)
			}
			flags[name] = ""
			if !strings.ContainsRune(lettersWithValue, letter) {
				continue
			}
			flags[name] = letters[at+1:]
			if flags[name] == "" {
				flags[name] = next
				i++
			}
			break
		}
	}
	return flags
}

// flag finds a long flag, of which perftest takes any prefix from the shortest unique one on.
func (c command) flag(name, shortest string) (value string, given bool) {
	for length := len(name); length >= len(shortest) && !given; length-- {
		value, given = c.flags[name[:length]]
	}
	return value, given
}

func (c command) has(name, shortest string) bool {
	_, given := c.flag(name, shortest)
	return given
}

func (c command) reportsCycles() bool {
	return strings.HasSuffix(c.program, "_lat") && c.has("report-cycles", "report-c")
}

// transcript starts a run with the title and settings that the command would have printed.
func (c command) transcript() *transcript {
	t := newTranscript("")
	if c.program == "" {
		return t
	}
	verb, measure, _ := strings.Cut(c.program, "_")
	words := []string{titleVerbs[verb]}
	if c.has("write_with_imm", "write_w") || c.has("send_with_imm", "send_w") {
		words = append(words, "imm")
	}
	if operation, given := c.flag("atomic_type", "at"); given {
		words = append(words, operation)
	}
	if c.has("bidirectional", "bid") {
		words = append(words, "Bidirectional")
	}
	if c.has("mcg", "mc") {
		words = append(words, "Multicast")
	}
	t.title = strings.Join(append(words, titleMeasures[measure], "Test"), " ")
	settings := []struct{ key, name, shortest string }{
		{"device", "ib-dev", "ib-d"},
		{"number_of_qps", "qp", "qp"},
		{"connection_type", "connection", "con"},
	}
	for _, setting := range settings {
		if value, given := c.flag(setting.name, setting.shortest); given {
			t.settings[setting.key] = value
		}
	}
	if c.has("use-srq", "use-s") {
		t.settings["using_srq"] = "ON"
	}
	t.memory = c.memory()
	return t
}

// isPrompt reports whether words are a shell's prompt and a command. A lone # is more often a
// comment, so it counts only before a path or a variable.
func isPrompt(words []string) bool {
	const longest = 3 // as in "(venv) [root@node1 ~]#"
	for i := 0; i < longest && i+1 < len(words); i++ {
		switch word := words[i]; {
		case word == "#" && i == 0:
			return strings.ContainsAny(words[1], "/$")
		case word == "%" || word == "❯":
			return i == 0
		case strings.HasSuffix(word, "$"), len(word) > 1 && strings.HasSuffix(word, "#"):
			return true
		}
	}
	return false
}

// readCommand takes note of a line that shows a command, and reports whether it does.
func (r *reader) readCommand(number int, line string, words []string) bool {
	commands := commandsIn(line)
	prompted := isPrompt(words)
	if len(commands) == 0 && !prompted {
		return false
	}
	r.typed = command{}
	for i, c := range commands {
		r.log.noteCycles(c, number)
		if i == 0 || c.program == r.typed.program {
			r.typed = c
		} else {
			r.typed = command{} // either may have printed the next table
		}
	}
	r.typed.line = number
	r.typed.prompted = prompted
	return true
}

// noteCycles remembers a command's -C, until a later run's command for the same program goes without it.
func (f *logFile) noteCycles(c command, line int) {
	last := f.cycles[c.program]
	switch {
	case c.reportsCycles():
		f.cycles[c.program] = cyclesFlag{line: line, runsBefore: len(f.all)}
	case last.runsBefore < len(f.all):
		delete(f.cycles, c.program)
	}
}

// lastCommand is the reader's own, or a later one that started its launcher.
func (r *reader) lastCommand() command {
	if launcher := r.log.unprefixed.typed; launcher.line > r.typed.line {
		return launcher
	}
	return r.typed
}
