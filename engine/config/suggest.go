package config

import (
	"strconv"
	"strings"
	"unicode"
)

// showKey returns a key as a finding shows it: short, and on one line. It cuts the key at a colon
// or equals sign, because what follows is a value whose space is missing, perhaps a password.
func showKey(key string) string {
	length := 0
	for i, r := range key {
		length++
		if length > maxNameLength || r == ':' || r == '=' || !unicode.IsPrint(r) {
			return key[:i] + "…"
		}
	}
	return key
}

func quoteKey(key string) string { return `"` + showKey(key) + `"` }

// suggest returns advice on what to write instead of word. If one valid word is
// close to it, suggest also returns that word. If none is, the advice lists them all.
func suggest(word string, valid []string) (advice, nearest string) {
	// Allow about one edit for every three letters: at least one, and at most three.
	maxDistance := min(max(1, (len(word)+1)/3), 3)
	best := maxDistance + 1
	for _, candidate := range valid {
		if strings.EqualFold(word, candidate) {
			return "it is spelled " + strconv.Quote(candidate), candidate
		}
		if len(word) > 2*maxNameLength {
			continue
		}
		distance := editDistance(normalizeKey(word), normalizeKey(candidate))
		if distance < best {
			best = distance
			nearest = candidate
		}
	}
	var related []string
	for _, candidate := range valid {
		if nearest == "" && isRelated(word, candidate) {
			related = append(related, strconv.Quote(candidate))
		}
	}
	switch {
	case related != nil:
		return "did you mean " + joinWithOr(related) + "?", ""
	case nearest != "":
		return "did you mean " + strconv.Quote(nearest) + "?", nearest
	case len(valid) == 0:
		return "there are none to set", ""
	case len(valid) == 1:
		return "the only one is " + valid[0], ""
	}
	return "use " + joinWithOr(valid), ""
}

func joinWithOr(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

// normalizeKey makes maxCount, MAX-COUNT and max_count the same.
func normalizeKey(word string) string {
	word = strings.ToLower(word)
	word = strings.ReplaceAll(word, "_", "")
	return strings.ReplaceAll(word, "-", "")
}

// isRelated reports whether word is the first part of candidate, as http is of
// http-send, or its plural, as retries is of retry.
func isRelated(word, candidate string) bool {
	word = strings.ToLower(word)
	isFirstPart := strings.HasPrefix(candidate, word+"-") || strings.HasPrefix(candidate, word+"_")
	isPlural := word == strings.TrimSuffix(candidate, "y")+"ies"
	return isFirstPart || isPlural
}

// editDistance counts the insertions, deletions, changes and swaps of
// neighbours that turn a into b.
func editDistance(a, b string) int {
	cost := make([][]int, len(a)+1)
	for i := range cost {
		cost[i] = make([]int, len(b)+1)
		for j := range cost[i] {
			switch {
			case i == 0 || j == 0:
				cost[i][j] = i + j
			case a[i-1] == b[j-1]:
				cost[i][j] = cost[i-1][j-1]
			default:
				cost[i][j] = 1 + min(cost[i-1][j], cost[i][j-1], cost[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					cost[i][j] = min(cost[i][j], 1+cost[i-2][j-2])
				}
			}
		}
	}
	return cost[len(a)][len(b)]
}
