package postgres

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A token is a word, a literal or a sign of an SQL statement.
type token struct {
	// text is in lower case, unless the token is quoted.
	text string
	// end is the offset after it in the statement.
	end int
	// depth counts the brackets around it. A bracket is outside itself.
	depth int
}

// name returns the name that a word or a quoted name stands for.
func (t token) name() string {
	quoted, isQuoted := strings.CutPrefix(t.text, `"`)
	if !isQuoted {
		return t.text
	}
	return strings.ReplaceAll(strings.TrimSuffix(quoted, `"`), `""`, `"`)
}

type tokens []token

var (
	space        = regexp.MustCompile(`^(\s+|--[^\n]*)`)
	commentMark  = regexp.MustCompile(`/\*|\*/`)
	quotedToken  = regexp.MustCompile(`^(?s:[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|"(?:[^"]|"")*")`)
	dollarQuote  = regexp.MustCompile(`^\$([\pL_][\pL\pN_]*)?\$`)
	simpleToken  = regexp.MustCompile(`^(?s:[\pL\pN_$]+|[<>!]=|<>|::|.)`)
	numberedName = regexp.MustCompile(`^\$\d+$`)
)

// tokenize divides a statement, and leaves out its comments and a semicolon at its end.
func tokenize(sql string) (all tokens) {
	depth := 0
	for at := 0; at < len(sql); {
		rest := sql[at:]
		if skipped := max(len(space.FindString(rest)), commentLength(rest)); skipped > 0 {
			at += skipped
			continue
		}
		length := quotedLength(rest)
		text := rest[:length]
		if length == 0 {
			length = len(simpleToken.FindString(rest))
			text = strings.ToLower(rest[:length])
		}
		if text == ")" {
			depth--
		}
		all = append(all, token{text: text, end: at + length, depth: depth})
		if text == "(" {
			depth++
		}
		at += length
	}
	for len(all) > 0 && all[len(all)-1].text == ";" {
		all = all[:len(all)-1]
	}
	return all
}

// commentLength returns the length of the block comment that text begins with, or 0. Such comments nest.
func commentLength(text string) int {
	if !strings.HasPrefix(text, "/*") {
		return 0
	}
	depth := 0
	for _, mark := range commentMark.FindAllStringIndex(text, -1) {
		if text[mark[0]] == '/' {
			depth++
		} else {
			depth--
		}
		if depth == 0 {
			return mark[1]
		}
	}
	return len(text)
}

// quotedLength returns the length of the string or quoted name that text begins with, or 0.
func quotedLength(text string) int {
	tag := dollarQuote.FindString(text)
	if tag == "" {
		return len(quotedToken.FindString(text))
	}
	_, after, _ := strings.Cut(text[len(tag):], tag)
	return len(text) - len(after)
}

// index returns the position of the first of the keywords outside brackets, or -1. A column's name after a dot or AS does not count.
func (all tokens) index(keywords ...string) int {
	for i, t := range all {
		isName := i > 0 && (all[i-1].text == "." || all[i-1].text == "as")
		if t.depth == 0 && !isName && slices.Contains(keywords, t.text) {
			return i
		}
	}
	return -1
}

// has reports whether the texts follow each other anywhere.
func (all tokens) has(texts ...string) bool {
	for i := range len(all) - len(texts) + 1 {
		if slices.Equal(all[i:i+len(texts)].texts(), texts) {
			return true
		}
	}
	return false
}

func (all tokens) texts() []string {
	texts := make([]string, len(all))
	for i, t := range all {
		texts[i] = t.text
	}
	return texts
}

// before returns the tokens ahead of the first of the keywords outside brackets, or all of them.
func (all tokens) before(keywords ...string) tokens {
	if i := all.index(keywords...); i >= 0 {
		return all[:i]
	}
	return all
}

func (all tokens) highestParameter() (highest int) {
	for _, t := range all {
		if numberedName.MatchString(t.text) {
			n, _ := strconv.Atoi(t.text[1:]) // out of range, Atoi returns the largest int
			highest = max(highest, n)
		}
	}
	return highest
}
