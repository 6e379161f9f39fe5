package chart

import (
	"cmp"
	"fmt"
	"html/template"
	"maps"
	"math"
	"slices"
	"strings"
)

// Network is a drawing of a fabric in tiers. What is not Neutral is drawn on top, at a size that
// stays in sight among thousands.
type Network struct {
	Title, Caption string
	// Tiers goes from the hosts up. The first two keep their order, and the others follow their wires.
	Tiers  []Tier
	Wires  []*Wire
	Legend []Key
}

// Tier is a row of nodes.
type Tier struct {
	Label string
	Nodes []*Node
}

// Marking sets a part of a network apart, and ties it to the legend's badges.
type Marking struct {
	Tone   Tone
	Badges []Key
	Tip    string
	// Unknown parts are dashed.
	Unknown bool
}

// Node is a switch, a port or a group of ports.
type Node struct {
	Name string
	Marking
}

// Wire is a cable between two nodes of the tiers.
type Wire struct {
	From, To *Node
	Marking
}

func (m *Marking) tone() Tone { return cmp.Or(m.Tone, Neutral) }

const (
	networkWidth = 1120
	labelsWidth  = 96
	tierStep     = 104
	nodeHeight   = 26
	letterWidth  = 6.4
	// mostWires is how many can be told apart. More are bundled.
	mostWires = 400
	// bundleWidth is how close the ends of wires are that share a line.
	bundleWidth = 32
)

type place struct{ X, Y float64 }

type drawnNode struct {
	place
	Name, Tip                               string
	Tone                                    Tone
	Unknown, Turned                         bool
	Left, Top, Width, Height, Round, Stroke float64
}

type drawnWire struct {
	Path, Tip      string
	Tone           Tone
	Dashed         bool
	Width, Opacity float64
}

type tierLabel struct {
	Y    float64
	Text string
}

// networkLayout is what the template draws.
type networkLayout struct {
	Nodes  []drawnNode
	Wires  []drawnWire
	Labels []tierLabel
	Badges []placedKey

	places map[*Node]place
	height float64
}

// HTML draws the network.
func (n Network) HTML() (template.HTML, error) { return framed(n) }

func (n Network) picture() (picture, error) {
	if len(n.Tiers) == 0 {
		return picture{}, nil
	}
	const topMargin = 30
	l := networkLayout{places: map[*Node]place{}}
	for i, tier := range n.Tiers {
		if i > 1 {
			tier.Nodes = l.followWires(tier.Nodes, n.Wires)
		}
		l.addTier(tier, float64(topMargin+(len(n.Tiers)-1-i)*tierStep), i == 0)
	}
	l.addWires(n.Wires)
	slices.SortStableFunc(l.Nodes, func(a, b drawnNode) int { return onTop(a.Tone, b.Tone) })
	body, err := execute("network", l)
	return picture{
		Title: n.Title, Caption: n.Caption, Body: body, Legend: n.Legend,
		Width: networkWidth, Height: l.height, Wide: true,
	}, err
}

func onTop(a, b Tone) int {
	order := []Tone{Doubtful, Bad}
	return cmp.Compare(slices.Index(order, a), slices.Index(order, b))
}

func tenths(value float64) float64 { return math.Round(10*value) / 10 }

// followWires orders nodes by where their wires go among those already placed, so that a pod stays together.
func (l *networkLayout) followWires(nodes []*Node, wires []*Wire) []*Node {
	sums := map[*Node]float64{}
	counts := map[*Node]float64{}
	add := func(node, neighbour *Node) {
		if at, placed := l.places[neighbour]; placed {
			sums[node] += at.X
			counts[node]++
		}
	}
	for _, wire := range wires {
		add(wire.From, wire.To)
		add(wire.To, wire.From)
	}
	middle := func(node *Node) float64 { return math.Round(sums[node] / max(1, counts[node])) }
	fromLeft := func(a, b *Node) int { return cmp.Compare(middle(a), middle(b)) }
	return slices.SortedStableFunc(slices.Values(nodes), fromLeft)
}

func (l *networkLayout) addTier(tier Tier, y float64, isLowest bool) {
	const (
		widestNode    = 190
		narrowestMark = 7
		fewestLetters = 6
		turnedLetters = 22
		turnedSlot    = 13 // the least room for a name on a slant
	)
	l.Labels = append(l.Labels, tierLabel{y, tier.Label})
	l.height = max(l.height, y+nodeHeight)
	slot := (networkWidth - labelsWidth - 12) / float64(max(1, len(tier.Nodes)))
	longest := 0
	for _, node := range tier.Nodes {
		longest = max(longest, len([]rune(node.Name)))
	}
	width := min(widestNode, 0.86*slot, max(64, letterWidth*float64(longest)+20))
	letters := int((width - 4) / letterWidth)
	turned := isLowest && longest > letters && slot >= turnedSlot
	if turned {
		letters = turnedLetters
		l.height += 0.87 * letterWidth * float64(min(longest, letters))
	}
	for i, node := range tier.Nodes {
		at := place{tenths(labelsWidth + slot*(float64(i)+0.5)), y}
		l.places[node] = at
		drawn := drawnNode{
			place: at, Tip: cmp.Or(node.Tip, node.Name), Tone: node.tone(), Unknown: node.Unknown, Turned: turned,
			Width: tenths(width), Height: nodeHeight, Top: y - nodeHeight/2,
			Round: tenths(min(5, width/6)), Stroke: tenths(min(1, width/8)),
		}
		if drawn.Tone != Neutral {
			drawn.Width = max(drawn.Width, narrowestMark)
			drawn.Stroke = 2
		}
		drawn.Left = tenths(at.X - drawn.Width/2)
		if letters >= min(longest, fewestLetters) && node.Name != "" {
			drawn.Name = shorten(node.Name, letters)
		}
		l.Nodes = append(l.Nodes, drawn)
		l.addBadges(node.Badges, place{drawn.Left + drawn.Width, drawn.Top - 2})
	}
}

// addBadges moves each badge up or down until it covers no other.
func (l *networkLayout) addBadges(badges []Key, at place) {
	const size = 19
	for _, badge := range badges {
		free := at
		covers := func(other placedKey) bool { return math.Hypot(other.X-free.X, other.Y-free.Y) < size-1 }
		for try := 1; slices.ContainsFunc(l.Badges, covers); try++ {
			free.Y = at.Y + size*float64(try%2)
			free.X = at.X - size*float64(try/2)
		}
		l.Badges = append(l.Badges, placedKey{badge, tenths(free.X), tenths(free.Y)})
	}
}

// wirePath bows the second and later cables between two nodes, and those within a tier, so that each can be seen.
func wirePath(from, to place, earlier int) (path string, middle place) {
	const bow = 16
	if from.Y < to.Y {
		from, to = to, from
	}
	from.Y -= nodeHeight / 2
	if sameTier := from.Y+nodeHeight/2 == to.Y; sameTier {
		to.Y = from.Y
		middle = place{(from.X + to.X) / 2, from.Y - bow - float64(min(earlier, 2)*bow/4)}
		return fmt.Sprintf("M%g %gQ%.1f %.1f %g %g", from.X, from.Y, middle.X, 2*middle.Y-from.Y, to.X, to.Y), middle
	}
	to.Y += nodeHeight / 2
	if earlier == 0 {
		// The middles of a mesh's wires fall on one another.
		middle = place{from.X + 0.3*(to.X-from.X), from.Y + 0.3*(to.Y-from.Y)}
		return fmt.Sprintf("M%g %gL%g %g", from.X, from.Y, to.X, to.Y), middle
	}
	aside := float64((earlier+1)/2*(earlier%2*2-1)) * bow / 2 / math.Hypot(to.X-from.X, to.Y-from.Y)
	middle = place{(from.X+to.X)/2 + aside*(to.Y-from.Y), (from.Y+to.Y)/2 - aside*(to.X-from.X)}
	control := place{2*middle.X - (from.X+to.X)/2, 2*middle.Y - (from.Y+to.Y)/2}
	return fmt.Sprintf("M%g %gQ%.1f %.1f %g %g", from.X, from.Y, control.X, control.Y, to.X, to.Y), middle
}

func (l *networkLayout) addWires(wires []*Wire) {
	earlier := map[[2]place]int{}
	bundles := map[string]bool{}
	for _, wire := range wires {
		from := l.places[wire.From]
		to := l.places[wire.To]
		if wire.tone() == Neutral && len(wires) > mostWires {
			if isUpright := math.Abs(from.X-to.X) < bundleWidth/2; !isUpright {
				from.X = bundled(from.X)
				to.X = bundled(to.X)
			}
			path, _ := wirePath(from, to, 0)
			bundles[path] = true
			continue
		}
		ends := [2]place{from, to}
		if from.Y < to.Y {
			ends = [2]place{to, from}
		}
		path, middle := wirePath(from, to, earlier[ends])
		earlier[ends]++
		drawn := drawnWire{Path: path, Tip: wire.Tip, Tone: wire.tone(), Dashed: wire.Unknown, Width: 1.2, Opacity: 0.5}
		if drawn.Tone != Neutral {
			drawn.Width = map[Tone]float64{Bad: 3.5, Doubtful: 2}[drawn.Tone]
			drawn.Opacity = 1
		}
		l.Wires = append(l.Wires, drawn)
		l.addBadges(wire.Badges, middle)
	}
	if len(bundles) > 0 {
		path := strings.Join(slices.Sorted(maps.Keys(bundles)), "")
		l.Wires = append(l.Wires, drawnWire{Path: path, Tone: Neutral, Width: 0.5, Opacity: 0.3})
	}
	slices.SortStableFunc(l.Wires, func(a, b drawnWire) int { return onTop(a.Tone, b.Tone) })
}

// bundled is the middle of the stretch in which a wire ends.
func bundled(x float64) float64 {
	return labelsWidth + bundleWidth*(math.Floor((x-labelsWidth)/bundleWidth)+0.5)
}
