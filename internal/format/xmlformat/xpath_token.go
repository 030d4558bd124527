package xmlformat

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// maxTokens limits the length of an XPath, and with that its nesting.
const maxTokens = 5000

type tokenKind int

const (
	endToken tokenKind = iota
	stringToken
	numberToken
	// A nameToken is a name, which may have a prefix, or PREFIX:*.
	nameToken
	symbolToken
)

type token struct {
	kind tokenKind
	text string
}

// tokenPattern has one group for each kind of token, in the order of the kinds.
var tokenPattern = regexp.MustCompile(`^(?:("[^"]*"|'[^']*')|(\d+\.?\d*|\.\d+)|(` + localName + `(?::(?:` + localName + `|\*))?)|(//|::|\.\.|[!<>]=|[-+*/|=<>()\[\].@,]))`)

// tokenize returns the tokens of an XPath. The last one is an endToken.
func tokenize(path string) (tokens []token, err error) {
	for {
		path = strings.TrimLeft(path, space)
		if path == "" {
			return append(tokens, token{}), nil
		}
		if len(tokens) == maxTokens {
			return nil, fmt.Errorf("it has more than %d names and symbols", maxTokens)
		}
		match := tokenPattern.FindStringSubmatch(path)
		if path[0] == '$' {
			return nil, errors.New(`it has no variables; let jq insert the value, as in "//line[\($n)]"`)
		}
		if match == nil {
			return nil, fmt.Errorf("%.20q cannot be read", path)
		}
		kind := stringToken
		for match[kind] == "" {
			kind++
		}
		tokens = append(tokens, token{kind, match[0]})
		path = path[len(match[0]):]
	}
}

func (t token) String() string {
	if t.kind == endToken {
		return "the end"
	}
	return fmt.Sprintf("%.40q", t.text)
}
