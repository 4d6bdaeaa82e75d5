package ownership

import (
	"errors"
	"strconv"
)

// Limit is the most outputs that a rule may destroy in ten minutes. The zero Limit is no limit, which is not the same as a limit of 0.
type Limit struct {
	set  bool
	most int32
}

// LimitOf returns the limit in an optional field of the API.
func LimitOf(field *int32) Limit {
	if field == nil {
		return Limit{}
	}
	return Limit{set: true, most: *field}
}

// IsZero reports whether there is no limit.
func (l Limit) IsZero() bool { return !l.set }

// Allows reports whether this many deletions are within the limit.
func (l Limit) Allows(count int) bool { return !l.set || count <= int(l.most) }

// String returns the number, or "" if there is no limit.
func (l Limit) String() string {
	if !l.set {
		return ""
	}
	return strconv.Itoa(int(l.most))
}

// Set parses a number. With String and Type, it makes a Limit the value of a flag.
func (l *Limit) Set(text string) error {
	most, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return errors.New("a limit is a whole number, 0 or more")
	}
	*l = Limit{set: true, most: int32(most)}
	return nil
}

// Type names the value in a flag's help.
func (*Limit) Type() string { return "int" }

// MarshalJSON writes a number.
func (l Limit) MarshalJSON() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalJSON reads a number.
func (l *Limit) UnmarshalJSON(data []byte) error { return l.Set(string(data)) }
