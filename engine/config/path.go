package config

import (
	"slices"
	"strconv"
	"strings"
)

// A path leads from a device to one of its settings, by keys and list indexes.
type path []string

func (p path) with(steps ...string) path { return slices.Concat(p, steps) }

// String returns a path such as routes[0].when.
func (p path) String() string {
	var out strings.Builder
	for i, step := range p {
		if _, err := strconv.Atoi(step); err == nil {
			out.WriteString("[" + step + "]")
			continue
		}
		if i > 0 {
			out.WriteByte('.')
		}
		out.WriteString(showKey(step))
	}
	return out.String()
}

// A pathSet is a tree of paths. The zero pathSet is empty.
type pathSet struct {
	member bool
	below  map[string]*pathSet
}

func (s *pathSet) add(p path) {
	for _, step := range p {
		if s.below == nil {
			s.below = map[string]*pathSet{}
		}
		if s.below[step] == nil {
			s.below[step] = new(pathSet)
		}
		s = s.below[step]
	}
	s.member = true
}

// overlaps reports whether the set contains p, a parent of p or a child of p.
func (s *pathSet) overlaps(p path) bool {
	for _, step := range p {
		if s.member {
			return true
		}
		s = s.below[step]
		if s == nil {
			return false
		}
	}
	return s.member || len(s.below) > 0
}
