package selftest

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// replacer finds what is private in a text, and gives each such thing a number among those of its kind.
type replacer struct {
	// names gives the stand-in for each known host or user, by its name in lower case.
	names map[string]string
	// numbers holds each thing's number, and counts how many each kind has.
	numbers, counts map[string]int
}

func newReplacer() *replacer {
	return &replacer{names: map[string]string{}, numbers: map[string]int{}, counts: map[string]int{}}
}

func (r *replacer) number(kind, thing string) int {
	key := kind + " " + strings.ToLower(thing)
	if r.numbers[key] == 0 {
		r.counts[kind]++
		r.numbers[key] = r.counts[kind]
	}
	return r.numbers[key]
}

func (r *replacer) standIn(kind, thing string) string {
	return kind + "-" + strconv.Itoa(r.number(kind, thing))
}

// addHost takes the names of one host, each perhaps with a user and a domain. The first is the report's.
func (r *replacer) addHost(names ...string) {
	standIn := r.standIn("host", names[0])
	r.names[strings.ToLower(names[0])] = standIn
	for _, name := range names {
		if user, host, hasUser := strings.Cut(name, "@"); hasUser {
			r.addUser(user)
			name = host
		}
		if host, _, err := net.SplitHostPort(name); err == nil {
			name = host
		}
		if addressLike.FindString(name) == "" {
			short, _, _ := strings.Cut(name, ".")
			r.addName(name, standIn)
			r.addName(short, standIn)
		}
	}
}

func (r *replacer) addUser(name string) { r.addName(name, r.standIn("user", name)) }

func (r *replacer) addName(name, standIn string) {
	name = strings.ToLower(name)
	if name != "" && r.names[name] == "" {
		r.names[name] = standIn
	}
}

// host replaces a text that is nothing but a host's name.
func (r *replacer) host(name string) string {
	if standIn, known := r.names[strings.ToLower(name)]; known {
		return standIn
	}
	return r.standIn("host", name)
}

const (
	pathPart   = `[^\s"':;,)]+`
	rootedPath = `(?:^|[^\w/.~:]|\b:)(?:~\w*|\.\.?)?/` + pathPart
	// relativePath has two slashes, since Gb/s has one.
	relativePath = `[\w.-]+/[\w.-]+/` + pathPart
	fullName     = `(?:[\w.-]+@)?\w[\w-]*(?:\.\w[\w-]*)*`
)

var (
	// pathOrName matches a path with what stands before it, or else a name with any user and domain. A path
	// goes on past a space if the next word has a slash too.
	pathOrName = regexp.MustCompile(rootedPath + `(?: [\pL\d_.-]+/` + pathPart + `)*|` + relativePath + "|" + fullName)
	pathStart  = regexp.MustCompile(`[\w~./]`)
	systemPath = regexp.MustCompile(`^/(dev/infiniband|sys/(class|bus|devices)|proc|etc|(usr/)?(lib|lib64|s?bin))/`)
	domainName = regexp.MustCompile(`(?i)^[\w-]+(\.[\w-]+)*\.[a-z]{2,}$`)
	fileName   = regexp.MustCompile(`\.(so|go|conf|json|yaml)$`)
	// leadsToHost and followsHost match the words between which stride's messages name a host.
	leadsToHost = regexp.MustCompile(`(^|: |\b(on|client|server) )$`)
	followsHost = regexp.MustCompile(`^($|[,;:)]| \()`)
)

// prose replaces all that is private in a message.
func (r *replacer) prose(text string) string {
	var replaced strings.Builder
	copied := 0
	for _, match := range pathOrName.FindAllStringIndex(text, -1) {
		start, end := match[0], match[1]
		replaced.WriteString(text[copied:start])
		copied = end
		word := text[start:end]
		if strings.Contains(word, "/") {
			at := pathStart.FindStringIndex(word)[0]
			replaced.WriteString(word[:at] + r.path(word[at:]))
			continue
		}
		const longestLead = len(" client ")
		before := text[max(0, start-longestLead):start]
		namesHost := word != text && leadsToHost.MatchString(before) && followsHost.MatchString(text[end:])
		replaced.WriteString(r.name(word, namesHost))
	}
	return r.addresses(replaced.String() + text[copied:])
}

func (r *replacer) path(path string) string {
	if systemPath.MatchString(path) {
		return r.namesWithin(path)
	}
	return "/" + r.standIn("path", path)
}

// commonWords are what stride's messages say all the time, and a host or a user may well be called.
var commonWords = strings.Fields("client server host node port device data test direct fabric rail link send " +
	"write read stride rdma root user local default the and for not one all run nic gpu cpu efa rxe siw " +
	"rc uc ud dc qp cq cm bw ib ip id ns us ms an as at be by if in is it no of on or so to up")

// isCommon reports whether a name, such as a or client, is most often no name at all.
func isCommon(name string) bool {
	isNumber := strings.Trim(name, "0123456789") == ""
	return isNumber || len(name) == 1 || slices.Contains(commonWords, name)
}

// name replaces a word if it holds a host's or a user's name. namesHost is set where the sentence has
// room for a host's.
func (r *replacer) name(word string, namesHost bool) string {
	if user, host, hasUser := strings.Cut(word, "@"); hasUser {
		return r.standIn("user", user) + "@" + r.host(host)
	}
	lower := strings.ToLower(word)
	standIn, known := r.names[lower]
	short, _, _ := strings.Cut(lower, ".")
	hasDomain := domainName.MatchString(word) && !fileName.MatchString(word)
	switch {
	case known && (namesHost || !isCommon(lower)):
		return standIn
	case r.names[short] != "" && (hasDomain || !isCommon(short)):
		return r.names[short]
	case hasDomain:
		return r.host(word)
	}
	return r.namesWithin(word)
}

// namesWithin replaces the names in a word such as node1-ib0, the longest first.
func (r *replacer) namesWithin(word string) string {
	isSeparator := func(i int) bool { return i < 0 || i == len(word) || strings.ContainsRune("-_./", rune(word[i])) }
	for start := range len(word) {
		for end := len(word); end > start && isSeparator(start-1); end-- {
			if !isSeparator(end) {
				continue
			}
			part := strings.ToLower(word[start:end])
			if standIn, known := r.names[part]; known && !isCommon(part) {
				return word[:start] + standIn + r.namesWithin(word[end:])
			}
		}
	}
	return word
}

var (
	// addressLike matches an IP address, a GID, a GUID or a MAC address, and also a time or a PCI address.
	addressLike = regexp.MustCompile(
		`(?i)(?:::ffff:)?\d+(?:\.\d+){3}|(?:\b[0-9a-f]+)?(?::[0-9a-f]*){2,}(?:(?:\.\d+){3})?`)
	// longHex matches a GUID or a MAC address without colons, also as udev puts it into a device's name.
	longHex = regexp.MustCompile(`(?i)(?:0?x)?[0-9a-f]{12,}`)
	// splitMAC matches the other spellings of a MAC address.
	splitMAC  = regexp.MustCompile(`(?i)\b(?:[0-9a-f]{2}(?:-[0-9a-f]{2}){5}|[0-9a-f]{4}(?:\.[0-9a-f]{4}){2})\b`)
	lidInText = regexp.MustCompile(`(?i)\b([ds]?lid[ :=]+)(0x[0-9a-f]+|\d+)`)
)

// addresses replaces every kind of address in a text.
func (r *replacer) addresses(text string) string {
	text = addressLike.ReplaceAllStringFunc(text, r.addressLike)
	text = splitMAC.ReplaceAllStringFunc(text, func(mac string) string {
		return r.standIn("id", strings.NewReplacer("-", "", ".", "").Replace(mac))
	})
	text = longHex.ReplaceAllStringFunc(text, func(id string) string {
		isCount := strings.Trim(id, "0123456789") == "" && id[0] != '0'
		if isCount {
			return id
		}
		return r.standIn("id", id[strings.IndexAny(id, "xX")+1:])
	})
	return lidInText.ReplaceAllStringFunc(text, func(lid string) string {
		parts := lidInText.FindStringSubmatch(lid)
		return parts[1] + strconv.Itoa(r.number("LID", parts[2]))
	})
}

func (r *replacer) addressLike(text string) string {
	if address, err := netip.ParseAddr(text); err == nil {
		return r.address(address)
	}
	// A colon at either end belongs to the sentence.
	if rest, cut := strings.CutSuffix(text, ":"); cut {
		return r.addressLike(rest) + ":"
	}
	if rest, cut := strings.CutPrefix(text, ":"); cut {
		return ":" + r.addressLike(rest)
	}
	isTimeOrPCI := strings.Count(text, ":") <= 2 && !strings.Contains(text, ".")
	if isTimeOrPCI {
		return text
	}
	return r.standIn("id", strings.ReplaceAll(text, ":", ""))
}

// address gives an address of the same kind, from a range that no network uses.
func (r *replacer) address(address netip.Addr) string {
	if address.Unmap().IsLoopback() || address.Unmap().IsUnspecified() {
		return address.String()
	}
	n := r.number("address", address.Unmap().String())
	const reservedIPv4 = 240
	ipv4 := netip.AddrFrom4([4]byte{reservedIPv4, byte(n >> 16), byte(n >> 8), byte(n)})
	switch {
	case address.Is4():
		return ipv4.String()
	case address.Is4In6():
		return netip.AddrFrom16(ipv4.As16()).String()
	case address.IsLinkLocalUnicast():
		return fmt.Sprintf("fe80::dead:%x:%x", n>>16, n&0xffff)
	}
	return fmt.Sprintf("3fff::%x:%x", n>>16, n&0xffff)
}
