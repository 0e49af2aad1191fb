"""Seeded JSON schemas of many shapes, all of which can be met."""

import random

KEYS = ["id", "name", "größe", "名前", "🦩", "a b", 'say "hi"', "back\\slash", "$ref", "type", ""]
CONSTANTS = [None, True, 0, -7, 2.5, "red", "grün", "a\nb", 'q"', [1, "x"], {"k": [None]}]
FORMATS = ["date", "time", "date-time", "email", "hostname", "ipv4", "ipv6", "uuid", "duration"]
PATTERNS = [r"^[A-Z]{2}-\d{3}$", r"^(ja|nein|是)$", r"^\w{1,4}/[^a-z]$", r"ab?c", r'^["\\]{2}$']


class Schemas:
    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.definitions = {}

    def document(self):
        root = self.draw.choice([self.record, self.record, self.any])(3)
        return root | {"$defs": self.definitions}

    def any(self, depth):
        leaves = [self.string, self.number, self.constant]
        nested = [self.record, self.array, self.mapping, self.union, self.reference, self.tree]
        return self.draw.choice(leaves + nested * (depth > 0))(depth - 1)

    def string(self, _):
        least = self.draw.randrange(4)
        rules = [
            {},
            {"minLength": least, "maxLength": least + self.draw.randrange(4)},
            {"format": self.draw.choice(FORMATS)},
            {"pattern": self.draw.choice(PATTERNS)},
        ]
        return {"type": "string"} | self.draw.choice(rules)

    def number(self, _):
        kind = self.draw.choice(["integer", "number"])
        low = self.draw.randint(-400, 400) / self.draw.choice([1, 4, 100])
        high = low + self.draw.choice([8, 30, 5000])
        rules = {
            self.draw.choice(["minimum", "exclusiveMinimum"]): low,
            self.draw.choice(["maximum", "exclusiveMaximum"]): high,
        }
        if kind == "integer":
            rules["multipleOf"] = self.draw.choice([2, 3, 7])
        return {"type": kind} | {name: n for name, n in rules.items() if self.draw.random() < 0.7}

    def constant(self, _):
        return self.draw.choice(
            [
                {"enum": self.draw.sample(CONSTANTS, 3)},
                {"const": self.draw.choice(CONSTANTS)},
                {"type": ["boolean", "null"]},
            ]
        )

    def record(self, depth):
        keys = self.draw.sample(KEYS, self.draw.randint(1, 4))
        return {
            "type": "object",
            "properties": {key: self.any(depth) for key in keys},
            "required": [key for key in keys if self.draw.random() < 0.8],
        } | self.draw.choice([{}, {"additionalProperties": False}])

    def array(self, depth):
        least = self.draw.randrange(3)
        first = self.draw.choice([{}, {"prefixItems": [self.any(depth)]}])
        bounds = {"minItems": least, "maxItems": least + self.draw.randrange(3)}
        return {"type": "array", "items": self.any(depth)} | first | bounds

    def mapping(self, depth):
        patterned = {"patternProperties": {"^x-[a-c]$": self.any(depth)}}
        return {"type": "object"} | self.draw.choice(
            [
                patterned | {"additionalProperties": False},
                {"additionalProperties": self.any(depth), "maxProperties": 2},
            ]
        )

    def union(self, depth):
        def part(key, schema):
            return {"type": "object", "properties": {key: schema}, "required": [key]}

        return self.draw.choice(
            [
                {"anyOf": [self.any(depth), self.any(depth)]},
                {"oneOf": [self.string(0), self.number(0)]},
                {"allOf": [part("left", self.number(0)), part("right", self.string(0))]},
            ]
        )

    def reference(self, depth):
        schema = self.any(depth)
        name = f"part{len(self.definitions)}"
        self.definitions[name] = schema
        return {"$ref": f"#/$defs/{name}"}

    def tree(self, _):
        node = {"$ref": "#/$defs/node"}
        self.definitions["node"] = {
            "type": "object",
            "properties": {"next": {"anyOf": [node, {"type": "null"}]}},
            "required": ["next"],
        }
        return node
