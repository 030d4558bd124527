// Package password hashes passwords with argon2id, a few at a time, so that a
// burst of sign-ins cannot take the memory and processors that messages need.
package password

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/crypto/argon2"
	"golang.org/x/text/unicode/norm"
)

const (
	// hashPrefix begins a hash in the PHC string format. The salt and the key follow.
	hashPrefix        = "$argon2id$v=19$m=%d,t=%d,p=1$"
	memoryKB, passes  = 19 * 1024, 2
	saltSize, keySize = 16, 32
	slotTimeout       = 5 * time.Second
)

// ErrBusy says that the wait for a free hashing slot timed out.
var ErrBusy = errors.New("too many passwords are being checked; try again in a moment")

var (
	slots    = make(chan struct{}, 2)
	encoding = base64.RawStdEncoding
)

// Hash returns the text to store for a password.
func Hash(ctx context.Context, password string) (string, error) {
	salt := make([]byte, saltSize)
	rand.Read(salt)
	key, err := derive(ctx, password, salt, memoryKB, passes)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf(hashPrefix, memoryKB, passes) + encoding.EncodeToString(salt) + "$" + encoding.EncodeToString(key), nil
}

// Matches reports whether hash was made from password. An empty hash matches
// nothing, and takes as long, so the time does not tell whether a user exists.
func Matches(ctx context.Context, hash, password string) (bool, error) {
	if hash == "" {
		_, err := Hash(ctx, password)
		return false, err
	}
	var memory, rounds uint32
	var rest string
	_, headErr := fmt.Sscanf(hash, hashPrefix+"%s", &memory, &rounds, &rest)
	saltText, want, _ := strings.Cut(rest, "$")
	salt, saltErr := encoding.DecodeString(saltText)
	if headErr != nil || saltErr != nil || rounds == 0 {
		return false, errors.New("the stored hash is not argon2id; set the password again")
	}
	key, err := derive(ctx, password, salt, memory, rounds)
	if err != nil {
		return false, err
	}
	return subtle.ConstantTimeCompare([]byte(encoding.EncodeToString(key)), []byte(want)) == 1, nil
}

func derive(ctx context.Context, password string, salt []byte, memory, rounds uint32) ([]byte, error) {
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-time.After(slotTimeout):
		return nil, ErrBusy
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	// Keyboards differ in how they send an accented letter.
	return argon2.IDKey(norm.NFC.Bytes([]byte(password)), salt, rounds, memory, 1, keySize), nil
}
