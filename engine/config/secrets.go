package config

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// secrets are the strings that a channel's redactor hides. Each is hidden wherever
// it occurs, so the heuristics here must not add an ordinary word.
type secrets []string

// gap marks the position of a {{ }} placeholder in a template's text.
const gap = "\x00"

// The minimum lengths of a value that only looks like a secret: minGuess for a
// whole value, and minPart for a part of one, such as one cookie of several.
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

// addDeclared adds a value that is known to be a secret, however short.
func (s *secrets) addDeclared(value string) {
	*s = append(*s, value, strings.TrimSpace(value))
	s.addSetting("secret", value)
}

// addVariable adds the secrets in an environment variable, and reports whether it found any.
func (s *secrets) addVariable(name, value string, declared bool) bool {
	before := len(*s)
	if declared {
		s.addDeclared(value)
	} else {
		s.addSetting(name, value)
	}
	s.addVariableURL(name, value)
	return len(*s) > before
}

// addSetting adds the secrets in a named value. Each {{ }} placeholder in it must be replaced by gap.
func (s *secrets) addSetting(name, value string) {
	if looksSecret(name, value) {
		s.addCredential(name, strings.TrimSpace(value))
	}
	s.addEmbedded(value)
}

// addProgram adds the secrets in the URLs of a program. The rest is code, whatever the setting's name is.
func (s *secrets) addProgram(source string) {
	for _, address := range urlPattern.FindAllString(source, -1) {
		s.addEmbedded(address)
	}
}

// addCredential adds the value of a secret header, variable or setting.
func (s *secrets) addCredential(name, value string) {
	if !strings.Contains(value, gap) {
		s.addGuess(value, minGuess)
	}
	anyScheme := strings.Contains(strings.ToLower(name), "authorization")
	match := schemePattern.FindStringSubmatch(value)
	if match != nil && (anyScheme || isAuthScheme(match[1])) {
		value = value[len(match[0]):]
		pair, err := base64.StdEncoding.DecodeString(value)
		if err == nil && strings.EqualFold(match[1], "basic") {
			_, password, _ := strings.Cut(string(pair), ":")
			s.addGuess(password, minGuess)
		}
	}
	if !strings.Contains(value, gap) {
		s.addGuess(value, minGuess)
		if !strings.Contains(value, "=") {
			return
		}
	}
	for _, part := range strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" ,;", r) }) {
		// In name=value only the value can be secret. A trailing = is base64's padding.
		name, rest, paired := strings.Cut(part, "=")
		if paired && strings.Trim(rest, "=") != "" {
			part = strings.Trim(rest, `"`)
			if !looksSecret(name, part) && !strings.ContainsFunc(part, isDigit) && len(part) < 2*minPart {
				continue // such as theme=default
			}
		}
		s.addLiterals(part)
	}
}

// addEmbedded adds the passwords, secret parameters and webhook tokens of URLs and connection strings.
func (s *secrets) addEmbedded(value string) {
	s.addWebhooks(value)
	for _, match := range passwordPattern.FindAllStringSubmatch(value, -1) {
		user, password := match[1], match[2]
		// In http://host:8080/a@b the pattern takes the port and the path for a password.
		isPortAndPath := strings.ContainsAny(password, "/?# ") && portPattern.MatchString(password)
		if password != "" && !isPortAndPath {
			s.addEscaped(":", password, "@", url.PathUnescape)
			s.addBasicAuth(user, password)
		}
	}
	for _, match := range userPattern.FindAllStringSubmatch(value, -1) {
		if looksRandom(match[1]) { // a token used as the user name
			s.addEscaped("", match[1], "", url.PathUnescape)
			s.addBasicAuth(match[1], "")
		}
	}
	for _, match := range parameterPattern.FindAllStringSubmatch(value, -1) {
		name := match[1]
		argument := strings.Trim(match[2], `'"`)
		if argument != "" && looksSecret(name, argument) {
			s.addEscaped(name+"=", argument, "", url.QueryUnescape)
		}
	}
}

// addEscaped adds a part of a URL, as written and as decoded. A part that is too short
// to hide everywhere is added together with the text before and after it.
func (s *secrets) addEscaped(before, value, after string, unescape func(string) (string, error)) {
	switch {
	case strings.Contains(value, gap):
		s.addLiterals(value)
	case len(value) < minGuess:
		*s = append(*s, before+value+after)
	default:
		s.addGuess(value, minGuess)
		if plain, err := unescape(value); err == nil {
			s.addGuess(plain, minGuess)
		}
	}
}

// addBasicAuth adds a URL's user and password as they appear in an Authorization header.
func (s *secrets) addBasicAuth(user, password string) {
	pair := user + ":" + password
	if plain, err := url.PathUnescape(pair); err == nil {
		pair = plain
	}
	if !strings.Contains(pair, gap) {
		*s = append(*s, base64.StdEncoding.EncodeToString([]byte(pair)))
	}
}

// addLiterals adds the literal parts of a template.
func (s *secrets) addLiterals(value string) {
	for literal := range strings.SplitSeq(value, gap) {
		s.addGuess(literal, minPart)
	}
}

// addGuess adds a value that looks like a secret, unless it is too short or is a common word.
func (s *secrets) addGuess(value string, shortest int) {
	if len(value) >= shortest && !isAuthScheme(value) && !isOneOf(strings.ToLower(value), "true false none null") {
		*s = append(*s, value)
	}
}

func isAuthScheme(word string) bool {
	return isOneOf(strings.ToLower(word), "bearer basic digest negotiate token apikey api-key oauth")
}

// The words that looksSecret looks for in a name. Each list is separated by spaces.
const (
	// A name that ends in one of metadataWords describes a secret and does not contain it,
	// as in TOKEN_URL and X-Signature-Algorithm.
	metadataWords = "url uri endpoint host port region queue file path dir name user " +
		"username header type mode method scheme algorithm version enabled ttl timeout expires expiry length count " +
		"audience issuer scope domain prefix provider"
	secretWords = "authorization authentication cookie credential credentials jwt pass passphrase passwd pwd sig signature"
	// secretSuffixes also count at the end of a longer word, as in PGPASSWORD.
	secretSuffixes = "password secret token apikey"
	// secretKeyKinds come before "key" in the name of a secret, as in API_KEY.
	secretKeyKinds = "api auth access account app client encryption functions license licence master private shared signing subscription"
	// ambiguousWords name a secret only if the value looks random, and none of publicKeyKinds comes before them.
	ambiguousWords = "key code session sessionid"
	publicKeyKinds = "idempotency routing partition ordering dedup cache sort public"
)

// looksSecret reports whether a header, parameter or variable with this name probably
// contains a secret. If the name is ambiguous, as "key" is, the value decides.
func looksSecret(name, value string) bool {
	words := splitWords(name)
	if len(words) == 0 || name == "PWD" { // PWD is the shell's working queueIndex
		return false
	}
	last := len(words) - 1
	if isOneOf(words[last], metadataWords) {
		return false
	}
	previous := ""
	for i, word := range words {
		switch {
		case isOneOf(word, secretWords), hasSecretSuffix(word):
			return true
		case word == "auth" && (i == last || looksRandom(value)):
			return true
		case word == "key" && isOneOf(previous, secretKeyKinds):
			return true
		case isOneOf(word, ambiguousWords) && !isOneOf(previous, publicKeyKinds) && looksRandom(value):
			return true
		}
		previous = word
	}
	return false
}

func hasSecretSuffix(word string) bool {
	for suffix := range strings.FieldsSeq(secretSuffixes) {
		if strings.HasSuffix(word, suffix) {
			return true
		}
	}
	return false
}

// splitWords returns the words of a name such as X-API-Key, api_key or apiKey, in lower case.
func splitWords(name string) []string {
	words := wordPattern.FindAllString(name, -1)
	for i := range words {
		words[i] = strings.ToLower(words[i])
	}
	return words
}

func looksRandom(value string) bool {
	return len(value) >= 16 && !strings.ContainsAny(value, " "+gap) &&
		strings.ContainsFunc(value, isLetter) && strings.ContainsFunc(value, isDigit)
}

// isOneOf reports whether word is in list, which is separated by spaces.
func isOneOf(word, list string) bool { return slices.Contains(strings.Fields(list), word) }
