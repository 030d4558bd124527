package numfmt

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

type kind int

const (
	literal kind = iota
	digit
	point
	comma
	percent
	exponent
	slash
	wholeValue // General or @
	datePart   // such as yyyy
	elapsed    // such as [h]
	meridiem   // AM/PM or A/P
	minutes    // m or mm next to hours or seconds
	subsecond  // such as .00 after seconds
)

type token struct {
	kind kind
	text string
}

// letter returns the first letter of a date's token, in lower case.
func (t token) letter() byte { return t.text[0] | 0x20 }

// A section is the part of a code between semicolons.
type section struct {
	tokens    []token
	condition condition
	// locale is the lower-case text after the hyphen in a tag such as [$-409].
	locale string
	// literals has the section's own text without spaces.
	literals string
	isDate   bool
	// grouped says that thousands are separated. scale is the power of ten that the value is multiplied by.
	grouped bool
	scale   int
}

var (
	// tokenPattern matches the next token of a code.
	tokenPattern = regexp.MustCompile(`(?is)"[^"]*"?|\[[^\]]*\]|[\\_*].|general|am/pm|a/p|e[-+]|y+|m+|d+|h+|s+|e+|g+|b+|a{3,}|.`)

	conditionPattern = regexp.MustCompile(`^(<>|[<>]=?|=)\s*(.+)$`)
	elapsedPattern   = regexp.MustCompile(`(?i)^(h+|m+|s+)$`)
)

// Parse reads a format code. Text that has no meaning in a code is shown as it is.
func Parse(code string) Format {
	sections := []section{{}}
	for _, text := range tokenPattern.FindAllString(code, -1) {
		if text == ";" {
			sections = append(sections, section{})
		} else {
			sections[len(sections)-1].add(text)
		}
	}
	// The fourth section is for text, and so is an earlier last one that has an @.
	if last := len(sections) - 1; last > 0 && slices.Contains(sections[last].tokens, token{wholeValue, "@"}) {
		sections = sections[:last]
	}
	sections = sections[:min(len(sections), 3)]
	setDefaultConditions(sections)
	for i := range sections {
		sections[i].finish()
	}
	return Format{sections}
}

// setDefaultConditions makes the sections those for positive numbers, negative numbers and zero.
func setDefaultConditions(sections []section) {
	if len(sections) == 1 {
		return
	}
	first, second := &sections[0].condition, &sections[1].condition
	hasThird := len(sections) == 3
	if second.operator == "" && (hasThird || first.operator == "") {
		second.operator = "<"
	}
	switch {
	case first.operator != "":
	case hasThird:
		first.operator = ">"
	default:
		first.operator = ">="
	}
}

func (s *section) add(text string) {
	switch {
	case text[0] == '_' || text[0] == '*':
		// These are padding.
	case text[0] == '"':
		s.tokens = append(s.tokens, token{literal, strings.Trim(text, `"`)})
	case text[0] == '\\':
		s.tokens = append(s.tokens, token{literal, text[1:]})
	case text[0] == '[' && len(text) > 1:
		s.addTag(text[1 : len(text)-1])
	default:
		s.tokens = append(s.tokens, token{kindOf(text), text})
	}
}

func kindOf(text string) kind {
	text = strings.ToLower(text)
	switch text {
	case "0", "#", "?":
		return digit
	case ".":
		return point
	case ",":
		return comma
	case "%":
		return percent
	case "/":
		return slash
	case "e+", "e-":
		return exponent
	case "general", "@":
		return wholeValue
	case "am/pm", "a/p":
		return meridiem
	}
	if strings.ContainsAny(text[:1], "ymdhsegb") || strings.HasPrefix(text, "aaa") {
		return datePart
	}
	return literal
}

// addTag reads the text in square brackets. It ignores a colour.
func (s *section) addTag(tag string) {
	if currency, ok := strings.CutPrefix(tag, "$"); ok {
		symbol, locale, _ := strings.Cut(currency, "-")
		s.tokens = append(s.tokens, token{literal, symbol})
		s.locale = strings.ToLower(locale)
	} else if elapsedPattern.MatchString(tag) {
		s.tokens = append(s.tokens, token{elapsed, tag})
	} else if match := conditionPattern.FindStringSubmatch(tag); match != nil {
		if limit, err := strconv.ParseFloat(match[2], 64); err == nil {
			s.condition = condition{match[1], limit}
		}
	}
}

// finish decides what the tokens mean that depend on their neighbours.
func (s *section) finish() {
	s.joinSubseconds()
	// Next to digits, letters are an unquoted unit, as in 0.00 USD.
	s.isDate = s.has(datePart, elapsed, meridiem) && !s.has(wholeValue, digit)
	if s.isDate {
		s.finishDate()
	} else {
		s.finishNumber()
	}
	for _, t := range s.tokens {
		if t.kind == literal {
			s.literals += strings.TrimSpace(t.text)
		}
	}
}

func (s *section) has(kinds ...kind) bool { return indexOf(s.tokens, kinds...) >= 0 }

func indexOf(tokens []token, kinds ...kind) int {
	return slices.IndexFunc(tokens, func(t token) bool { return slices.Contains(kinds, t.kind) })
}
