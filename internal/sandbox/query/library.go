package query

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// A Library is the jq definitions that a channel imports, in order. The zero Library is empty.
type Library struct {
	definitions []*gojq.FuncDef
	// bySignature has the indexes of the definitions with each signature, in ascending order.
	bySignature map[signature][]int
}

// A signature identifies a function of jq.
type signature struct {
	name  string
	arity int
}

// Import returns the scope with the definitions in text added. They may call the earlier
// definitions and read the scope's tables. A [SourceError] has a position in text.
func (s Scope) Import(text string) (Scope, error) {
	tree, err := gojq.Parse(text)
	if err != nil {
		return s, syntaxError(text, err)
	}
	if tree.Term != nil || tree.Left != nil {
		lastByte := len(strings.TrimRight(text, " \t\r\n")) - 1
		return s, &SourceError{errors.New("a library has only definitions, such as def total: .price * .count;"), lastByte}
	}
	// A definition may use the variables of a reply. Then only a program about a reply can call it.
	_, err = s.compile(text+"\n\n.", languagePollJQ, Limits{})
	if err != nil {
		return s, err
	}
	s.Library = newLibrary(slices.Concat(s.Library.definitions, tree.FuncDefs))
	return s, nil
}

func newLibrary(definitions []*gojq.FuncDef) Library {
	l := Library{definitions: definitions, bySignature: map[signature][]int{}}
	for i, d := range definitions {
		key := signature{d.Name, len(d.Args)}
		l.bySignature[key] = append(l.bySignature[key], i)
	}
	return l
}

// find returns the index of the definition that a call refers to, among the first visible ones.
func (l Library) find(call *gojq.Func, visible int) (index int, found bool) {
	indexes := l.bySignature[signature{call.Name, len(call.Args)}]
	count, _ := slices.BinarySearch(indexes, visible)
	if count == 0 {
		return 0, false
	}
	return indexes[count-1], true
}

// neededBy returns the text of the definitions that a program may call, directly or not.
func (l Library) neededBy(program *gojq.Query) string {
	if len(l.definitions) == 0 {
		return ""
	}
	needed := map[int]bool{}
	var add func(q *gojq.Query, visible int)
	add = func(q *gojq.Query, visible int) {
		for _, call := range summarize(q).calls {
			i, found := l.find(call, visible)
			if found && !needed[i] {
				needed[i] = true
				add(l.definitions[i].Body, i+1)
			}
		}
	}
	add(program, len(l.definitions))
	var text strings.Builder
	for _, i := range slices.Sorted(maps.Keys(needed)) {
		text.WriteString(l.definitions[i].String())
	}
	return text.String()
}

// definesAny reports whether the library defines one of the names, which are separated by spaces.
func (l Library) definesAny(names string) bool {
	return slices.ContainsFunc(l.definitions, func(d *gojq.FuncDef) bool { return isOneOf(d.Name, names) })
}
