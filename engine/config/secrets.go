package config

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// secrets are the strings that a channel's redactor hides. Each is hidden
// wherever it occurs, so a guess must not take in an ordinary word.
type secrets []string

// gap stands for a placeholder in a template's text.
const gap = "\x00"

// The shortest guesses that are hidden wherever they occur: a whole value, and
// a part of one, such as one cookie of several.
const (
	minGuess = 4
	minPart  = 6
)

var (
	wordPattern      = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)
	urlPattern       = regexp.MustCompile(`[A-Za-z]://[^\s"\\]+`)
	userPattern      = regexp.MustCompile(`://([^\s/:@]+)@`)
	passwordPattern  = regexp.MustCompile(`://([^\s/:\[]*):([^\s/?#]*|[^@]*)@`)
	portPattern      = regexp.MustCompile(`^[0-9\x00]+([/?#\s]|$)`)
	parameterPattern = regexp.MustCompile(`(?:^|[?&;\s])([\w.%\[\]-]+)=('[^']*'|[^&#;\s]+)`)
	schemePattern    = regexp.MustCompile(`^([A-Za-z][\w-]*) +`)
)

// declared adds a value that is known to be a secret, however short.
func (s *secrets) declared(value string) {
	*s = append(*s, value, strings.TrimSpace(value))
	s.setting("secret", value)
}

// variable looks at an environment variable, and reports whether it is or holds a secret.
func (s *secrets) variable(name, value string, declared bool) bool {
	before := len(*s)
	if declared {
		s.declared(value)
	} else {
		s.setting(name, value)
	}
	return len(*s) > before
}

// setting looks at a named value, in which each placeholder is a gap.
func (s *secrets) setting(name, value string) {
	if looksSecret(name, value) {
		s.credential(name, strings.TrimSpace(value))
	}
	s.embedded(value)
}

// program looks at the URLs in jq. The rest is code, whatever its setting is named.
func (s *secrets) program(source string) {
	for _, address := range urlPattern.FindAllString(source, -1) {
		s.embedded(address)
	}
}

// credential adds the value of a secret header, variable or setting.
func (s *secrets) credential(name, value string) {
	if !strings.Contains(value, gap) {
		s.guess(value, minGuess)
	}
	anyScheme := strings.Contains(strings.ToLower(name), "authorization")
	if match := schemePattern.FindStringSubmatch(value); match != nil && (anyScheme || isScheme(match[1])) {
		value = value[len(match[0]):]
		if pair, err := base64.StdEncoding.DecodeString(value); err == nil && strings.EqualFold(match[1], "basic") {
			_, password, _ := strings.Cut(string(pair), ":")
			s.guess(password, minGuess)
		}
	}
	if !strings.Contains(value, gap) {
		s.guess(value, minGuess)
		if !strings.Contains(value, "=") {
			return
		}
	}
	for _, part := range strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" ,;", r) }) {
		// In name=value only the value can be secret. A trailing = is base64's padding.
		if name, rest, paired := strings.Cut(part, "="); paired && strings.Trim(rest, "=") != "" {
			part = strings.Trim(rest, `"`)
			if !looksSecret(name, part) && !strings.ContainsFunc(part, isDigit) && len(part) < 2*minPart {
				continue // such as theme=default
			}
		}
		s.pieces(part)
	}
}

// embedded adds the passwords and secret parameters of URLs and connection strings.
func (s *secrets) embedded(value string) {
	for _, match := range passwordPattern.FindAllStringSubmatch(value, -1) {
		user, password := match[1], match[2]
		if password != "" && (!strings.ContainsAny(password, "/?# ") || !portPattern.MatchString(password)) {
			s.escaped(":", password, "@", url.PathUnescape)
			s.basic(user, password)
		}
	}
	for _, match := range userPattern.FindAllStringSubmatch(value, -1) {
		if looksRandom(match[1]) { // a token in the user's place
			s.escaped("", match[1], "", url.PathUnescape)
			s.basic(match[1], "")
		}
	}
	for _, match := range parameterPattern.FindAllStringSubmatch(value, -1) {
		name, argument := match[1], strings.Trim(match[2], `'"`)
		if argument != "" && looksSecret(name, argument) {
			s.escaped(name+"=", argument, "", url.QueryUnescape)
		}
	}
}

// escaped adds a part of a URL, as written and as decoded. One that is too
// short to hide everywhere is hidden along with what surrounds it.
func (s *secrets) escaped(before, value, after string, unescape func(string) (string, error)) {
	switch {
	case strings.Contains(value, gap):
		s.pieces(value)
	case len(value) < minGuess:
		*s = append(*s, before+value+after)
	default:
		s.guess(value, minGuess)
		if plain, err := unescape(value); err == nil {
			s.guess(plain, minGuess)
		}
	}
}

// basic adds a URL's credentials as an Authorization header would carry them.
func (s *secrets) basic(user, password string) {
	pair := user + ":" + password
	if plain, err := url.PathUnescape(pair); err == nil {
		pair = plain
	}
	if !strings.Contains(pair, gap) {
		*s = append(*s, base64.StdEncoding.EncodeToString([]byte(pair)))
	}
}

func (s *secrets) pieces(value string) {
	for literal := range strings.SplitSeq(value, gap) {
		s.guess(literal, minPart)
	}
}

func (s *secrets) guess(value string, shortest int) {
	if len(value) >= shortest && !isScheme(value) && !among(strings.ToLower(value), "true false none null") {
		*s = append(*s, value)
	}
}

func isScheme(word string) bool {
	return among(strings.ToLower(word), "bearer basic digest negotiate token apikey api-key oauth")
}

// looksSecret reports whether a header, parameter or variable of this name
// probably holds a secret. Where the name leaves it open, as "key" does, the
// value decides.
func looksSecret(name, value string) bool {
	words := wordPattern.FindAllString(name, -1)
	for i := range words {
		words[i] = strings.ToLower(words[i])
	}
	// TOKEN_URL and X-Signature-Algorithm speak of a secret, and hold none.
	// PWD is the shell's working directory.
	if len(words) == 0 || name == "PWD" || among(words[len(words)-1], "url uri endpoint host port region queue file path dir name user "+
		"username header type mode method scheme algorithm version enabled ttl timeout expires expiry length count "+
		"audience issuer scope domain prefix provider") {
		return false
	}
	for i, word := range words {
		previous := ""
		if i > 0 {
			previous = words[i-1]
		}
		switch {
		case word == "auth" && (i == len(words)-1 || looksRandom(value)),
			among(word, "authorization authentication cookie credential credentials jwt pass passphrase passwd pwd sig signature"),
			slices.ContainsFunc([]string{"password", "secret", "token", "apikey"}, func(end string) bool { return strings.HasSuffix(word, end) }),
			word == "key" && among(previous, "api auth access account app client encryption functions license licence master private shared signing subscription"):
			return true
		case among(word, "key code session sessionid") && !among(previous, "idempotency routing partition ordering dedup cache sort public") && looksRandom(value):
			return true
		}
	}
	return false
}

func looksRandom(value string) bool {
	return len(value) >= 16 && !strings.ContainsAny(value, " "+gap) &&
		strings.ContainsFunc(value, isLetter) && strings.ContainsFunc(value, isDigit)
}

func among(word, list string) bool { return slices.Contains(strings.Fields(list), word) }
