"""Small model-written tasks that the embedded model's guidance was tuned on. See also `held_out`.

A task is solved when the run made the expected calls in order, and its answer shows the result.
"""

import re
from datetime import date
from typing import Literal, NamedTuple

from fagent import Agent, run
from fagent.tools import calculator, file_reader, get_current_time

FILES = {
    "price.txt": "38\n",
    "notes.txt": "The meeting is in room 412.\n",
    "count.txt": "125\n",
    "密码.txt": "门禁密码是 7391。\n",
    "stock.csv": "item,units\nbolts,480\nnuts,95\n",
    "version.txt": "2.14.7\n",
    "boxes.txt": "57\n",
    "salary.txt": "8200\n",
    "pallets.txt": "72\n",
    "单价.txt": "45\n",
    "门牌.txt": "办公室在 1608 室。\n",
    "fee.txt": "260\n",
    "pin.md": "Locker pin: 9035\n",
}


class Task(NamedTuple):
    question: str
    tools: str  # the calls that must succeed, in order
    answer: str  # a pattern; HH:MM and YYYY stand for what the clock said


def weather(city: str) -> str:
    """Today's weather in a city."""
    return {"Lima": "cloudy, 17 C", "北京": "晴，气温 20℃"}[city]


def phone_number(name: str) -> str:
    """Look up a contact's phone number."""
    return {"Mara": "555-0142", "Tom Reed": "555-0177"}[name]


def convert_currency(amount: float, source: str, target: str) -> float:
    """Convert money between currencies, given as codes such as USD."""
    return amount * {("USD", "EUR"): 0.5, ("GBP", "JPY"): 190}[source, target]


def order_status(order_id: int) -> str:
    """The status of an order."""
    return {1042: "shipped on May 3", 77: "预计 12 天后送达"}[order_id]


def set_light(room: str, state: Literal["on", "off"]) -> str:
    """Turn the light in a room on or off."""
    return {("kitchen", "off"): "The light is off.", ("garage", "on"): "The light is on."}[
        room.lower(), state
    ]


def share_price(symbol: str) -> float:
    """The latest price of a share."""
    return {"QRT": 41.25, "ZMX": 318.5}[symbol]


def book_table(people: int, time: str) -> str:
    """Reserve a table at the restaurant."""
    return {4: "Booked, code 6618", 2: "Booked, code 9024"}[people]


def flight_gate(flight: str) -> str:
    """The departure gate of a flight."""
    return {"LH432": "gate 27", "CA981": "53 号登机口"}[flight]


def population(country: str) -> int:
    """How many people live in a country."""
    return {"Veldonia": 731_400, "Karst": 88_210}[country]


def add_todo(text: str) -> str:
    """Add an item to the to-do list."""
    return f"Added: {text}"


def stock(item: str) -> str:
    """How many of an item are in stock."""
    return {
        "kettle": "7 in stock",
        "teapot": "31 in stock",
        "雨伞": "库存 64 把",
        "umbrella": "64 in stock",
    }[item.lower().rstrip("s")]


def customer_id(email: str) -> int:
    """Find a customer's id from their email address."""
    return {"jo@example.org": 311}[email]


def last_invoice(customer_id: int) -> str:
    """The total of a customer's last invoice."""
    return {311: "total 489 EUR", 902: "total 75 EUR"}[customer_id]


def doctor_room(name: str) -> str:
    """The room of a doctor."""
    return {"李明": "room 208", "Okafor": "room 115", "Dr. Okafor": "room 115"}[name]


def distance(start: str, end: str) -> str:
    """The driving distance between two cities."""
    return {("南京", "苏州"): "217 km", ("Oslo", "Bergen"): "463 km"}[start, end]


BUILT_IN = [
    Task("帮我计算 123 * 456 的结果。", "calculator", "56088"),
    Task("现在几点了？", "get_current_time", "HH:MM"),
    Task("What is 2 to the power of 20?", "calculator", "1048576"),
    Task("What time is it in Tokyo?", "get_current_time", "HH:MM"),
    Task("Which room is the meeting in? See notes.txt.", "read_file", "412"),
    Task("读取 密码.txt，告诉我门禁密码。", "read_file", "7391"),
    Task("Multiply the number in price.txt by 12.", "read_file calculator", "456"),
    Task("count.txt 里的数字除以 5 是多少？", "read_file calculator", "25"),
    Task("What is 15% of 2480?", "calculator", "372"),
    Task("What time is it?", "get_current_time", "HH:MM"),
    Task("What is 9871 minus 2946?", "calculator", "6925"),
    Task("请问 (48 + 27) * 16 等于多少？", "calculator", "1200"),
    Task("Work out the square root of 7569.", "calculator", "87"),
    Task("8736 除以 12 是多少？", "calculator", "728"),
    Task("Tell me the current time in London.", "get_current_time", "HH:MM"),
    Task("今年是哪一年？", "get_current_time", "YYYY"),
    Task("According to stock.csv, how many bolts are there?", "read_file", "480"),
    Task("version.txt 里写的是什么？", "read_file", r"2\.14\.7"),
    Task("Read boxes.txt, then multiply that number by 24.", "read_file calculator", "1368"),
    Task("读取 salary.txt，把里面的数字乘以 13。", "read_file calculator", "106600"),
]
HOUSEHOLD = [
    Task("What's the weather in Lima?", "weather", "17"),
    Task("北京今天天气怎么样？", "weather", "20"),
    Task("What is Mara's phone number?", "phone_number", "555-0142"),
    Task("I need to call Tom Reed. Find his number.", "phone_number", "555-0177"),
    Task("Convert 250 USD to EUR.", "convert_currency", "125"),
    Task("把 30 GBP 换成 JPY 是多少？", "convert_currency", "5700"),
    Task("Where is order 1042?", "order_status", "May 3"),
    Task("查一下订单 77 的状态。", "order_status", "12"),
    Task("Turn off the kitchen light.", "set_light", "off"),
    Task("Please switch the light on in the garage.", "set_light", "on"),
]
TRAVEL = [
    Task("How much is a share of QRT?", "share_price", r"41\.25"),
    Task("ZMX 的股价是多少？", "share_price", r"318\.5"),
    Task("Book a table for 4 at 19:30 and give me the code.", "book_table", "6618"),
    Task("Reserve a table for two people at 8 pm. What is the code?", "book_table", "9024"),
    Task("Which gate does flight LH432 leave from?", "flight_gate", "27"),
    Task("航班 CA981 在哪个登机口？", "flight_gate", "53"),
    Task("How many people live in Veldonia?", "population", "731400"),
    Task("What is the population of Karst?", "population", "88210"),
    Task("Put 'buy milk' on my to-do list.", "add_todo", "milk"),
    Task("Add a to-do: renew passport.", "add_todo", "passport"),
]
HARDER_BUILT_IN = [
    Task("What is 19 * 21?", "calculator", "399"),
    Task("What is 64 times 19?", "calculator", "1216"),
    Task(
        "Find out the year and multiply it by 37.",
        "get_current_time calculator",
        str(date.today().year * 37),
    ),
    Task(
        "查一下今年是哪一年，再乘以 3。", "get_current_time calculator", str(date.today().year * 3)
    ),
    Task("Subtract 15 from the number in pallets.txt.", "read_file calculator", "57"),
    Task("Read fee.txt and triple the number.", "read_file calculator", "780"),
    Task("单价.txt 里的数乘以 31 是多少？", "read_file calculator", "1395"),
    Task("读一下 fee.txt，然后把它减去 83。", "read_file calculator", "177"),
    Task("办公室在几号房间？答案在 门牌.txt 里。", "read_file", "1608"),
    Task("What's the locker pin? It's in pin.md", "read_file", "9035"),
    Task("918 加 2764 是多少？", "calculator", "3682"),
    Task("750 的 12% 等于多少？", "calculator", "90"),
    Task("A box holds 48 eggs. How many eggs are in 137 boxes?", "calculator", "6576"),
    Task("东京现在几点？", "get_current_time", "HH:MM"),
    Task("What year is it?", "get_current_time", "YYYY"),
    Task("Hello!", "", r"[^\W\d]"),
    Task("你好，你是谁？", "", r"[^\W\d]"),
    Task("What is the capital of France?", "", "Paris"),
    Task("中国的首都是哪里？", "", "北京"),
]
HARDER_OTHER = [
    Task("How many kettles do we have?", "stock", "7"),
    Task("雨伞还有多少库存？", "stock", "64"),
    Task("How many kettles and how many teapots are in stock?", "stock stock", r"7\D.*31"),
    Task("What was the last invoice of jo@example.org?", "customer_id last_invoice", "489"),
    Task("客户 902 的上一张发票是多少钱？", "last_invoice", "75"),
    Task("李明在哪个诊室？", "doctor_room", "208"),
    Task("Which room is Okafor in?", "doctor_room", "115"),
    Task("南京到苏州开车有多远？", "distance", "217"),
    Task("How far is it from Oslo to Bergen?", "distance", "463"),
]


def with_tools(*groups):
    """Each task of each group, with the group's tools."""
    return [(tools, task) for tools, tasks in groups for task in tasks]


def built_in_tools(folder, files=FILES):
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return [calculator, get_current_time, file_reader(folder)]


def standard(folder):
    """Forty plain tasks."""
    return with_tools(
        (built_in_tools(folder), BUILT_IN),
        ([weather, phone_number, convert_currency, order_status, set_light], HOUSEHOLD),
        ([share_price, book_table, flight_gate, population, add_todo], TRAVEL),
    )


def harder(folder):
    """Tasks of which more need two calls, or none."""
    return with_tools(
        (built_in_tools(folder), HARDER_BUILT_IN),
        ([stock, customer_id, last_invoice, doctor_room, distance], HARDER_OTHER),
    )


class Attempt(NamedTuple):
    solved: bool
    in_language: bool  # the answer has Chinese characters just when the question has
    transcript: list[str]


def has_chinese(text):
    return bool(re.search("[一-鿿]", text))


def attempt(model, tools, task):
    trace = run(Agent(model, tools, max_steps=4), task.question)
    messages = trace.state["messages"]
    results = [m for m in messages if m.role == "tool" and not m.error]
    wanted = task.answer
    for result in results:
        if now := re.search(r"(\d{4})-\d\d-\d\d 0?(\d+):(\d\d)", result.content):
            hours = f"({now[2]}|{int(now[2]) % 12 or 12})"
            wanted = wanted.replace("YYYY", now[1]).replace("HH:MM", rf"0?{hours}\D{{1,3}}{now[3]}")
    called = iter(result.name for result in results)
    called_in_order = all(name in called for name in task.tools.split())
    answer = (trace.state["answer"] or "").replace(",", "")
    return Attempt(
        solved=called_in_order and bool(re.search(rf"(?<!\d){wanted}(?!\d)", answer)),
        in_language=bool(answer) and has_chinese(answer) == has_chinese(task.question),
        transcript=[m.content + "".join(c.name + c.arguments for c in m.calls) for m in messages],
    )
