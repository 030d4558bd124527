package config

import (
	"strconv"
	"strings"
	"unicode"
)

// showKey cuts a key at a colon or equals sign, since what follows is a value,
// perhaps a password, that lacked its space. It also keeps a finding to a line.
func showKey(key string) string {
	length := 0
	for i, r := range key {
		if length++; length > maxNameLength || r == ':' || r == '=' || !unicode.IsPrint(r) {
			return key[:i] + "…"
		}
	}
	return key
}

func quoteKey(key string) string { return `"` + showKey(key) + `"` }

// suggest says what to write instead of word: the nearest of the valid words,
// which it also returns, or else all of them.
func suggest(word string, valid []string) (advice, nearest string) {
	best := min(max(1, (len(word)+1)/3), 3) + 1
	for _, candidate := range valid {
		if strings.EqualFold(word, candidate) {
			return "it is spelled " + strconv.Quote(candidate), candidate
		}
		if len(word) > 2*maxNameLength {
			continue
		}
		if distance := editDistance(bare(word), bare(candidate)); distance < best {
			best, nearest = distance, candidate
		}
	}
	var akin []string
	for _, candidate := range valid {
		if nearest == "" && isAkin(word, candidate) {
			akin = append(akin, strconv.Quote(candidate))
		}
	}
	switch {
	case akin != nil:
		return "did you mean " + either(akin) + "?", ""
	case nearest != "":
		return "did you mean " + strconv.Quote(nearest) + "?", nearest
	case len(valid) == 0:
		return "there are none to set", ""
	case len(valid) == 1:
		return "the only one is " + valid[0], ""
	}
	return "use " + either(valid), ""
}

func either(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

// bare makes maxCount, MAX-COUNT and max_count the same.
func bare(word string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(word), "_", ""), "-", "")
}

// isAkin reports whether word is the first part of candidate, as http is of
// http-send, or its plural, as retries is of retry.
func isAkin(word, candidate string) bool {
	word = strings.ToLower(word)
	return strings.HasPrefix(candidate, word+"-") || strings.HasPrefix(candidate, word+"_") || word == strings.TrimSuffix(candidate, "y")+"ies"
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
