package query

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/itchyny/gojq"
)

// A SourceError is an error at a known position in a program or a template.
type SourceError struct {
	error
	// Offset is the position in the source, in bytes.
	Offset int
}

func (m *SourceError) Unwrap() error { return m.error }

// mapErrorOffset converts the offset of a [SourceError] in the program that begins at start to an
// offset in s. The two differ because substituted values are escaped in the program.
func (s *Source) mapErrorOffset(err error, start int) error {
	m, ok := errors.AsType[*SourceError](err)
	if !ok {
		return err
	}
	m.Offset = start + sort.Search(len(s.text)-start, func(n int) bool {
		end := start + n + 1
		prefix := *s
		prefix.text = s.text[:end]
		prefix.filled = s.filled[:end]
		program, _ := prefix.scanProgram(start, false)
		return len(program) > m.Offset
	})
	return err
}

var (
	undefinedPattern = regexp.MustCompile(`^(?:function|variable) not defined: ([^/]+)(?:/(\d+))?$`)
	wordPattern      = regexp.MustCompile(`[.$]?\w+`)
)

// explainUndefined adds a position and a suggestion to the compiler's error about an unknown name.
func explainUndefined(source, language string, err error) error {
	match := undefinedPattern.FindStringSubmatch(err.Error())
	if match == nil {
		return err
	}
	name := match[1]
	arity, _ := strconv.Atoi(match[2]) // a variable has none
	switch {
	case isVariable(name):
		names := slices.Concat(extraVariables[language], []string{"$body, $text, $meta, $key, $id, $attempt and $idempotency_key"})
		err = fmt.Errorf("%w; there are %s", err, strings.Join(names, ", "))
	case name == "lookup" && arity > 0:
		err = fmt.Errorf(`%w; write lookup("table"; key) or lookup("table"; key; default), with semicolons`, err)
	case arity == 0:
		err = fmt.Errorf("%w; if it is a field write .%s, and if it is text %[2]q", err, name)
	}
	return atCall(source, name, err, func(args []*gojq.Query) bool { return len(args) == arity })
}

// atSameCall gives err the position of the first call that has the name and the arguments of call.
func atSameCall(source string, call *gojq.Func, err error) error {
	return atCall(source, call.Name, err, func(args []*gojq.Query) bool {
		return markPattern.ReplaceAllString(fmt.Sprint(args), "") == fmt.Sprint(call.Args)
	})
}

// offsetMark and an offset are added to a name, to find it in the tree.
const offsetMark = "__at"

var markPattern = regexp.MustCompile(offsetMark + `\d+`)

// atCall gives err the position of the first call of name whose arguments satisfy fits. gojq's tree has
// no positions, so each occurrence of name is marked with its offset, and the program is parsed again.
func atCall(source, name string, err error, fits func(args []*gojq.Query) bool) error {
	var marked strings.Builder
	copied := 0
	for _, at := range wordPattern.FindAllStringIndex(source, -1) {
		if source[at[0]:at[1]] == name {
			marked.WriteString(source[copied:at[1]] + offsetMark + strconv.Itoa(at[0]))
			copied = at[1]
		}
	}
	tree, parseErr := gojq.Parse(marked.String() + source[copied:])
	if parseErr != nil {
		return err
	}
	var offsets []int
	for _, call := range summarize(tree).calls {
		digits, isMarked := strings.CutPrefix(call.Name, name+offsetMark)
		if isMarked && fits(call.Args) {
			offset, _ := strconv.Atoi(digits) // they were written above
			offsets = append(offsets, offset)
		}
	}
	if offsets == nil {
		return err
	}
	return &SourceError{err, slices.Min(offsets)}
}
