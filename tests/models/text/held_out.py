"""Forty model-written tasks that measure the embedded model, and that nothing is tuned on.

They were written before the model's instructions were. Look at their total alone: to mend a fault,
write a task that shows it in `tasks.py`.
"""

from typing import Literal

from tests.models.text.tasks import Task, built_in_tools, with_tools

FILES = {
    "wifi.txt": "Network: Harbour\nPassword: 58213\n",
    "crates.txt": "64\n",
    "rent.txt": "1450\n",
    "scores.csv": "name,score\nInes,71\nOmar,88\n",
    "地址.txt": "仓库在长江路 219 号。\n",
    "人数.txt": "36\n",
    "todo.md": "- Call the dentist on extension 4471\n",
    "weight.txt": "840\n",
}


def track_parcel(tracking_number: str) -> str:
    """Where a parcel is now."""
    return {"PX7731": "at the depot, bay 46", "SF2088": "已到达 18 号网点"}[tracking_number]


def account_balance(account: str) -> float:
    """The balance of a bank account, by the account's number."""
    return {"30417": 912.75, "66025": 4380}[account]


def set_thermostat(degrees: int) -> str:
    """Set the heating to a temperature in Celsius."""
    return {21: "The heating is set to 21 C.", 26: "The heating is set to 26 C."}[degrees]


def book_shelf(title: str) -> str:
    """The library shelf that holds a book."""
    return {"dune": "shelf 314", "红楼梦": "第 52 号书架"}[title.strip("《》").lower()]


def open_ticket(summary: str, priority: Literal["low", "high"]) -> str:
    """Open a support ticket, and return its number."""
    return {"high": "Ticket 8841 is open.", "low": "Ticket 2307 is open."}[priority]


def employee_id(name: str) -> int:
    """Find an employee's id from their name."""
    return {"Priya": 5120, "王芳": 6233}[name]


def leave_days(employee_id: int) -> str:
    """How many days of leave an employee has left."""
    return {5120: "14 days", 6233: "9 days", 4008: "23 days", 7150: "11 days"}[employee_id]


def train_fare(origin: str, destination: str) -> str:
    """The price of a train ticket between two cities."""
    fares = {("Leeds", "York"): "16 pounds", ("上海", "杭州"): "73 元"}
    return fares[origin, destination]


def calories(food: str) -> int:
    """The calories in 100 grams of a food."""
    return {"tofu": 76, "豆腐": 76, "rice": 130, "米饭": 130}[food.lower()]


def server_load(host: str) -> str:
    """The processor load of a server."""
    return {"web-3": "load 67%", "db-1": "load 42%"}[host]


BUILT_IN = [
    Task("What is 347 times 29?", "calculator", "10063"),
    Task("Add 18450 and 7729.", "calculator", "26179"),
    Task("How much is 9052 divided by 4?", "calculator", "2263"),
    Task("What is 7 cubed plus 100?", "calculator", "443"),
    Task("A pen costs 14 cents. What do 365 pens cost, in cents?", "calculator", "5110"),
    Task("算一下 862 乘以 47。", "calculator", "40514"),
    Task("5000 减去 1387 等于几？", "calculator", "3613"),
    Task("3600 的 35% 是多少？", "calculator", "1260"),
    Task("What's the time in New York right now?", "get_current_time", "HH:MM"),
    Task("Which year are we in?", "get_current_time", "YYYY"),
    Task("巴黎现在是几点？", "get_current_time", "HH:MM"),
    Task("请告诉我当前的时间。", "get_current_time", "HH:MM"),
    Task("The wifi password is in wifi.txt. What is it?", "read_file", "58213"),
    Task("What did Omar score? Look in scores.csv.", "read_file", "88"),
    Task("Open todo.md and tell me the dentist's extension.", "read_file", "4471"),
    Task("看一下 地址.txt，仓库在长江路多少号？", "read_file", "219"),
    Task("Read crates.txt and multiply the number by 19.", "read_file calculator", "1216"),
    Task("Take the number in weight.txt and divide it by 8.", "read_file calculator", "105"),
    Task("读取 rent.txt，再把那个数乘以 12。", "read_file calculator", "17400"),
    Task("打开 人数.txt，把里面的数加上 587。", "read_file calculator", "623"),
]
OTHER = [
    Task("Where is my parcel PX7731?", "track_parcel", "46"),
    Task("快递 SF2088 到哪里了？", "track_parcel", "18"),
    Task("How much money is in account 30417?", "account_balance", r"912\.75"),
    Task("账户 66025 的余额是多少？", "account_balance", "4380"),
    Task("I'm cold. Set the heating to 21 degrees.", "set_thermostat", "21"),
    Task("把暖气调到 26 度。", "set_thermostat", "26"),
    Task("Which shelf is Dune on?", "book_shelf", "314"),
    Task("《红楼梦》在哪个书架？", "book_shelf", "52"),
    Task("Open a high priority ticket: the printer is down. Its number?", "open_ticket", "8841"),
    Task("开一个低优先级的工单：鼠标坏了。告诉我工单号。", "open_ticket", "2307"),
]
MORE = [
    Task("What is Priya's employee id?", "employee_id", "5120"),
    Task("王芳的员工编号是多少？", "employee_id", "6233"),
    Task("How much leave does employee 4008 have left?", "leave_days", "23"),
    Task("Look up Priya's id, and then her days of leave.", "employee_id leave_days", "14"),
    Task("What does the train from Leeds to York cost?", "train_fare", "16"),
    Task("从上海到杭州的火车票多少钱？", "train_fare", "73"),
    Task("How many calories are in 100 grams of tofu?", "calories", "76"),
    Task("100 克米饭有多少卡路里？", "calories", "130"),
    Task("How busy is the server web-3?", "server_load", "67"),
    Task("服务器 db-1 的负载是多少？", "server_load", "42"),
]


def held_out(folder):
    """Each task with its tools."""
    return with_tools(
        (built_in_tools(folder, FILES), BUILT_IN),
        ([track_parcel, account_balance, set_thermostat, book_shelf, open_ticket], OTHER),
        ([employee_id, leave_days, train_fare, calories, server_load], MORE),
    )
