package config

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// webAddressPattern matches an HTTP URL. Its groups are the part up to the end of the host, and the path with the query.
	webAddressPattern = regexp.MustCompile(`(?i)(https?://[^/?#\s"\\\x00]+)([/?][^#\s"\\\x00]*)`)
	// tokenPattern matches a long run of letters and digits, or a UUID.
	tokenPattern = regexp.MustCompile(`[A-Za-z0-9]{20,}|[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}`)
	// plainPathPattern matches a path of short lower-case words, such as /api/v2/orders.
	plainPathPattern = regexp.MustCompile(`^(?:[/_.-]+(?:[a-z]{1,15}|v[0-9]+))*/?$`)
)

// minWebhookPath is the length from which the path of a webhook is taken for a secret.
const minWebhookPath = 8

// addWebhooks adds the path and the query of each URL that is a webhook with a token in it. Anyone who knows such a URL can use it.
func (s *secrets) addWebhooks(value string) {
	for _, match := range webAddressPattern.FindAllStringSubmatch(value, -1) {
		tokens := tokensIn(match[2])
		if tokens != nil && strings.Contains(strings.ToLower(match[0]), "hook") {
			s.addPath(match[2])
			*s = append(*s, tokens...)
		}
	}
}

// addVariableURL adds the path and the query of a variable that is a URL, if its name says that it is a webhook, or if
// it has a token in it. Such a URL is kept out of the channel's file for a reason. An SQS queue's URL is no credential.
func (s *secrets) addVariableURL(name, value string) {
	match := webAddressPattern.FindStringSubmatch(value)
	words := splitWords(name)
	if match == nil || slices.Contains(words, "queue") || slices.Contains(words, "sqs") {
		return
	}
	path := match[2]
	isWebhook := strings.Contains(strings.ToLower(name), "hook") && len(path) >= minWebhookPath && !plainPathPattern.MatchString(path)
	if isWebhook {
		*s = append(*s, tokensIn(path)...)
	}
	if isWebhook || tokensIn(path) != nil {
		s.addPath(path)
	}
}

// addPath adds a path with its query. The first character stays visible, so a masked URL still shows where its host ends.
func (s *secrets) addPath(path string) { s.addGuess(path[1:], minGuess) }

// tokensIn returns the parts of a text that look generated.
func tokensIn(text string) (tokens []string) {
	for _, run := range tokenPattern.FindAllString(text, -1) {
		if looksRandom(run) {
			tokens = append(tokens, run)
		}
	}
	return tokens
}
