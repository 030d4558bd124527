package query

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strconv"

	"github.com/itchyny/gojq"
)

// A Mistake is an error at a known place in a program or a template.
type Mistake struct {
	error
	// Offset is the byte of the source at which it lies.
	Offset int
}

func (m *Mistake) Unwrap() error { return m.error }

// place moves a mistake in the program that begins at the given offset to its
// place in s. The two differ by the escapes that filled values got.
func (s *Source) place(err error, start int) error {
	if m, ok := errors.AsType[*Mistake](err); ok {
		m.Offset = start + sort.Search(len(s.text)-start, func(n int) bool {
			end := start + n + 1
			prefix := *s
			prefix.text, prefix.filled = s.text[:end], s.filled[:end]
			program, _ := prefix.scanProgram(start, false)
			return len(program) > m.Offset
		})
	}
	return err
}

var (
	undefinedPattern = regexp.MustCompile(`^(?:function|variable) not defined: ([^/]+)(?:/(\d+))?$`)
	wordPattern      = regexp.MustCompile(`[.$]?\w+`)
)

// undefined places the compiler's complaint of an unknown name, and says what may be meant.
func undefined(source, language string, err error) error {
	match := undefinedPattern.FindStringSubmatch(err.Error())
	if match == nil {
		return err
	}
	name := match[1]
	arity, _ := strconv.Atoi(match[2]) // a variable has none
	switch {
	case isVariable(name) && language == languageReplyJQ:
		err = fmt.Errorf("%w; there are $status, $headers, $body, $meta, $key, $id, $attempt and $idempotency_key", err)
	case isVariable(name):
		err = fmt.Errorf("%w; there are $body, $meta, $key, $id, $attempt and $idempotency_key", err)
	case arity == 0:
		err = fmt.Errorf("%w; if it is a field write .%s, and if it is text %[2]q", err, name)
	}
	return atCall(source, name, err, func(args []*gojq.Query) bool { return len(args) == arity })
}

// atCall places err at the first call of name whose arguments fit. gojq's tree has
// no positions, so each mention is renamed in turn to see whether it is that call.
func atCall(source, name string, err error, fits func(args []*gojq.Query) bool) error {
	const mark, maxMentions = "__here", 16
	tried := 0
	for _, at := range wordPattern.FindAllStringIndex(source, -1) {
		if source[at[0]:at[1]] != name {
			continue
		}
		tree, unparsed := gojq.Parse(source[:at[1]] + mark + source[at[1]:])
		if unparsed == nil && slices.ContainsFunc(outline(tree).calls, func(f *gojq.Func) bool { return f.Name == name+mark && fits(f.Args) }) {
			return &Mistake{err, at[0]}
		}
		if tried++; tried == maxMentions {
			break
		}
	}
	return err
}
