package hl7

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// every is the index that [*] stands for.
const every = -1

// maxIndex limits the number of a field, a repeat or a component in a path.
const maxIndex = 99_999

// A Path names a segment or a value. Its indexes count from 1, and are 0 where the path has none.
type Path struct {
	Segment string
	nth     int
	// at has an index for each level.
	at [levelCount]int
}

var pathPattern = regexp.MustCompile(`^([A-Z][A-Z0-9]{2})(?:\[(\d+|\*)\])?(?:[-.](\d+)(?:\[(\d+|\*)\])?(?:\.(\d+)(?:\.(\d+))?)?)?$`)

// ParsePath reads SEG[n]-field[repeat].component.subcomponent.
func ParsePath(text string) (p Path, err error) {
	match := pathPattern.FindStringSubmatch(text)
	if match == nil {
		return p, fmt.Errorf("%.40q is not an HL7 path; write one such as PID-5.1, OBX[2]-5 or PID-3[*].1", text)
	}
	p.Segment = match[1]
	for i, index := range []*int{&p.nth, &p.at[fieldLevel], &p.at[repeatLevel], &p.at[componentLevel], &p.at[subcomponentLevel]} {
		limit := maxIndex
		if index == &p.nth {
			limit = maxSegments
		}
		switch written := match[i+2]; written {
		case "":
		case "*":
			*index = every
		default:
			*index, err = strconv.Atoi(written)
			if err != nil || *index < 1 || *index > limit {
				return p, fmt.Errorf("in the HL7 path %.40q, numbers count from 1 to %d", text, limit)
			}
		}
	}
	if p.isDelimiters() && p.depth() > repeatLevel {
		return p, fmt.Errorf("%s-%d has the delimiters, and no parts", p.Segment, p.at[fieldLevel])
	}
	return p, nil
}

// MustPath is [ParsePath] for a constant.
func MustPath(text string) Path {
	p, err := ParsePath(text)
	if err != nil {
		panic(err)
	}
	return p
}

// ParseTarget is [ParsePath] for a path that is to be changed.
func ParseTarget(text string) (Path, error) {
	p, err := ParsePath(text)
	switch {
	case err != nil:
		return p, err
	case p.isDelimiters():
		return p, errors.New("the delimiters of a message cannot be changed")
	case p.depth() == 0 && p.Segment == "MSH":
		return p, errors.New("the MSH segment cannot be removed or replaced; set its fields")
	}
	return p, nil
}

// depth counts the levels down to the last that the path has. It is 0 for a whole segment.
func (p Path) depth() int {
	depth := levelCount
	for depth > 0 && p.at[depth-1] == 0 {
		depth--
	}
	return depth
}

func (p Path) isDelimiters() bool {
	return isHeader(p.Segment) && (p.at[fieldLevel] == 1 || p.at[fieldLevel] == 2)
}

func (p Path) hasEvery() bool { return p.nth == every || p.at[repeatLevel] == every }

// position returns the index, from 0, among the pieces between the delimiters of a level.
// A segment's name is its first piece. In a header the first delimiter is itself field 1.
func (p Path) position(level int) int {
	if level == fieldLevel && !isHeader(p.Segment) {
		return p.at[level]
	}
	return max(p.at[level], 1) - 1
}

// with returns the path with another index at a level.
func (p Path) with(level, index int) Path {
	p.at[level] = index
	return p
}

// String leaves out the index of a first segment and of a first repeat.
func (p Path) String() string {
	var text strings.Builder
	bracket := func(index int) {
		if index == every {
			text.WriteString("[*]")
		} else if index > 1 {
			text.WriteString("[" + strconv.Itoa(index) + "]")
		}
	}
	text.WriteString(p.Segment)
	bracket(p.nth)
	for level, separator := range [levelCount]string{"-", "", ".", "."} {
		if level == repeatLevel {
			bracket(p.at[level])
		} else if p.at[level] > 0 {
			text.WriteString(separator + strconv.Itoa(p.at[level]))
		}
	}
	return text.String()
}

// Compare sorts paths so that a wider one comes before those within it.
func (p Path) Compare(other Path) int {
	if byName := strings.Compare(p.Segment, other.Segment); byName != 0 {
		return byName
	}
	if byDepth := p.depth() - other.depth(); p.nth == other.nth && byDepth != 0 {
		return byDepth
	}
	if p.nth != other.nth {
		return p.nth - other.nth
	}
	return slices.Compare(p.at[:], other.at[:])
}

// Canonical returns a text that is the same for two paths to the same value.
func (p Path) Canonical() string { return p.String() + "/" + strconv.Itoa(p.depth()) }

// IsCharset reports whether the path leads to MSH-18.
func (p Path) IsCharset() bool { return p.Segment == "MSH" && p.at[fieldLevel] == 18 }

// IsField reports whether the path ends at a field or at one of its repeats.
func (p Path) IsField() bool { return p.depth() == repeatLevel || p.depth() == componentLevel }

// HasPartsOf reports whether the values at two paths are divided in the same way.
func (p Path) HasPartsOf(other Path) bool {
	return p.depth() > 0 && (p.depth() == other.depth() || (p.IsField() && other.IsField()))
}
