package cause

import (
	"regexp"
	"strings"
	"unicode"
)

// A word is taken for a name only where the sentence says that it is one. Capital letters alone do not say so:
// "Missing Country" and "Missing Postcode" are different causes.

// holders are the kinds of people and things whose name may follow.
var holders = setOf(`account article client company contact customer doctor employee member patient payer person physician
	product provider recipient sender supplier user username vendor`)

// ordinaryWords are not names, even with a capital letter. They say which part of a record is wrong, or how.
var ordinaryWords = setOf(`account address age already amount and api are at authentication authorization bad balance bic birth
	blocked by can cannot card category certificate city closed code could country credit currency data database date deleted
	denied details disabled dob does doesn't duplicate e-mail email empty error exceeded exists expired failed field file for
	forbidden found from gender group had has iban id identifier in inactive incorrect insurance invalid is key language limit
	locked login lookup mandatory missing mrn must name no not number of on or order password payment permission phone postcode
	price profile quantity record reference rejected request required role secret server service sku ssn state status stock street
	suspended tax the timeout to token too type unauthorized unavailable unknown url vat was with zip`)

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

const (
	// capitalized has a capital letter near its start, as in Ann, MÜLLER, O'Brien or d'Arc, or is in a script without case.
	capitalized = `(?:\p{Ll}['’])?[\p{Lu}\p{Lo}](?:[\pL\pM\pN]|['’&^_@.+-][\pL\pN])*`
	particles   = `(?:(?:van|von|de|der|den|da|di|del|la|le|bin|al|&) )*`
	// nextPart is a further part of a name. A full stop ends the name, unless it is that of an initial or a title.
	nextPart  = `(?:,? ` + initials + particles + capitalized + `)`
	initials  = `(?:(?:\p{Lu}|Dr|Mr|Mrs|Ms|Prof|St)\. )*`
	anyCase   = `[\pL\pM][\pL\pM'’._-]*`
	nameLabel = `^(?: name| named)?:? `
)

// The first group of each expression is a name.
var (
	// afterHolder is for the text after one of the holders.
	afterHolder = []*regexp.Regexp{
		regexp.MustCompile(nameLabel + `\\?["“]([^"\\”]{1,80})\\?["”]`),
		regexp.MustCompile(nameLabel + `['‘](.{1,80}?)['’](?:\PL|$)`),
		regexp.MustCompile(nameLabel + `(` + initials + particles + capitalized + nextPart + `{0,5})`),
		regexp.MustCompile(`^ (` + anyCase + `(?: ` + anyCase + `){0,2}?) (?:is |was )?(?:not found|unknown|does not exist|already exists)`),
	}
	// afterUnknown is for the text after "unknown customer", "no such user" and the like.
	afterUnknown = regexp.MustCompile(`^:? (` + anyCase + `(?: ` + anyCase + `)?)(?:$|")`)
	// afterFor needs two parts, because one word after "for" is more often a field.
	afterFor = regexp.MustCompile(`^ (\p{Lu}\p{Ll}+` + nextPart + `{1,3})`)
)

// maskNames replaces the names of people, companies and products with the placeholder.
func maskNames(reason string) string {
	var out strings.Builder
	var before string
	for rest := reason; rest != ""; {
		var gap, word string
		gap, rest = span(rest, func(r rune) bool { return !unicode.IsLetter(r) })
		word, rest = span(rest, inWord)
		out.WriteString(gap)
		out.WriteString(word)
		word = strings.ToLower(word)
		if start, end := findName(before, word, rest); end > start {
			out.WriteString(rest[:start] + Placeholder)
			rest = rest[end:]
		}
		before = word
	}
	return out.String()
}

// findName returns the position of the name at the start of text, or an empty range. The two words come before text.
func findName(before, word, text string) (start, end int) {
	var patterns []*regexp.Regexp
	switch {
	case word == "for":
		patterns = []*regexp.Regexp{afterFor}
	case holders[word] && (before == "unknown" || before == "such"):
		patterns = append([]*regexp.Regexp{afterUnknown}, afterHolder...)
	case holders[word]:
		patterns = afterHolder
	}
	for _, pattern := range patterns {
		if match := pattern.FindStringSubmatchIndex(text); match != nil {
			return match[2], match[2] + nameLength(text[match[2]:match[3]])
		}
	}
	return 0, 0
}

// nameLength returns the length of the words at the start of text that can be part of a name.
func nameLength(text string) int {
	var name []string
	for word := range strings.SplitSeq(text, " ") {
		if ordinaryWords[strings.ToLower(strings.TrimRight(word, ",."))] {
			break
		}
		name = append(name, word)
	}
	return len(strings.TrimRight(strings.Join(name, " "), ",."))
}
