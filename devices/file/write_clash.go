package file

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/sluice-engine/sluice/devices"
)

// clashProblems refuses a path in which different values can give the same name. It is for remote
// paths, because a remote file has no label that would show a clash (see [target]).
func clashProblems(path devices.Template) []devices.Problem {
	literals := path.Literals()
	programs := placeholdersOf(path)
	if identifiesMessage(literals, programs) {
		return nil
	}
	for i := 1; i < len(programs); i++ {
		if separatesValues(literals[i]) {
			continue
		}
		const text = `different values of {{ %s }} and {{ %s }} can give the same name, and one file would replace the other; ` +
			`write + or / between them, or join the values in one placeholder, such as {{ "\(.a)-\(.b)" }}, if they cannot clash`
		return []devices.Problem{{Key: []string{"path"}, Text: fmt.Sprintf(text, programs[i-1], programs[i])}}
	}
	return nil
}

// placeholdersOf returns the program of each placeholder.
func placeholdersOf(t devices.Template) (programs []string) {
	literals := t.Literals()
	rest := strings.TrimPrefix(t.String(), literals[0]) + "{{"
	rest = strings.TrimPrefix(rest, "{{")
	for _, literal := range literals[1:] {
		var program string
		program, rest, _ = strings.Cut(rest, "}}"+literal+"{{")
		programs = append(programs, strings.TrimSpace(program))
	}
	return programs
}

// separatesValues reports whether a text has a character that [escapeName] never returns.
func separatesValues(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r != '%' && !isNameCharacter(r) })
}

// identifiesMessage reports whether a path shows which message it is for, so that no two messages share it.
func identifiesMessage(literals, programs []string) bool {
	// An id is a number, so it ends at the first character that is not a digit.
	endsNumber := func(text string) bool {
		return strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsDigit(r) })
	}
	for i, program := range programs {
		before := literals[i]
		after := literals[i+1]
		hasKnownStart := i == 0 || separatesValues(before)
		hasKnownEnd := i == len(programs)-1 || separatesValues(after)
		isDelimited := hasKnownStart && (hasKnownEnd || endsNumber(after)) || hasKnownEnd && endsNumber(before)
		if program == "$idempotency_key" || program == "$id" && isDelimited {
			return true
		}
	}
	return false
}
